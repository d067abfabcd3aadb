package protocol

import (
	"strings"
	"testing"
	"time"

	"raftbus/fsm/message"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	nonExclusiveName       = amqptest.Symbol("com.microsoft:non-exclusive-session-filter")
	nonExclusiveDescriptor = 0x137000000E
)

// nonExclusive asks for a session by its id or with nil for the next, and with a token takes it over.
func nonExclusive(id, token any) amqptest.Map {
	return amqptest.Map{nonExclusiveName, amqptest.Composite(nonExclusiveDescriptor, id, token)}
}

// dotnetHolder is a session receiver, whose requests name both its session and its link.
type dotnetHolder struct {
	link       *dotnetLink
	management dotnetNode
	session    string
}

func (d *dotnet) hold(session string, filter amqptest.Map) dotnetHolder {
	d.T.Helper()
	return dotnetHolder{d.begin().tryReceiver("sessions", filter).attached(), d.management("sessions"), session}
}

func (h dotnetHolder) answeredFilter(name amqptest.Symbol) wire.Value {
	_, source := amqptest.Fields(h.link.answer.Fields[5])
	return source[sourceFilter].Get(string(name))
}

// sessionToken also checks the rest of the answer to a non-exclusive attach.
func (h dotnetHolder) sessionToken() [16]byte {
	h.link.T.Helper()
	descriptor, held := amqptest.Fields(h.answeredFilter(nonExclusiveName))
	until := h.link.answer.Fields[13].Get("com.microsoft:locked-until-utc")
	if descriptor != nonExclusiveDescriptor || !held[0].Is(h.session) || held[1].Type() != wire.UUID || until.Type() != wire.Long {
		h.link.T.Fatalf("the answer's filter is 0x%x with %v", descriptor, held)
	}
	return [16]byte(held[1].Bytes())
}

// take receives a message with that body, and returns its lock token.
func (h dotnetHolder) take(body string) [16]byte {
	h.link.T.Helper()
	payload := h.link.receive().Payload
	if got := string(amqptest.Section(payload, wire.Data).Bytes()); got != body {
		h.link.T.Fatalf("got %q, want %q", got, body)
	}
	expectEndlessLock(h.link.T, payload)
	return [16]byte(amqptest.Section(payload, wire.DeliveryAnnotations).Get("x-opt-lock-token").Bytes())
}

// ask expects success, or else the lost lock that the condition names.
func (h dotnetHolder) ask(condition, operation string, arguments ...any) wire.Value {
	t := h.management.requests.T
	t.Helper()
	want := 200
	if condition != "" {
		want, condition = 410, "com.microsoft:"+condition
	}
	status, answer := h.management.call(nil, h.link, operation, append(amqptest.Map{"session-id", h.session}, arguments...), want)
	if got := status.Get("errorCondition").Text(); got != condition {
		t.Fatalf("%s: got %s, want %s", operation, got, condition)
	}
	return answer
}

func (h dotnetHolder) settle(condition, status string, token [16]byte) {
	h.management.requests.T.Helper()
	h.ask(condition, "update-disposition", "lock-tokens", []any{token}, "disposition-status", status)
}

func (h dotnetHolder) expectLost() {
	h.link.T.Helper()
	h.link.ExpectError(h.link.next(wire.Detach).Fields[2], "com.microsoft:session-lock-lost")
	h.link.Send(h.link.channel, wire.Detach, h.link.handle, true)
}

func expectEndlessLock(t testing.TB, payload []byte) {
	t.Helper()
	if until := amqptest.Section(payload, wire.MessageAnnotations).Get("x-opt-locked-until"); until.Bits() != 253402300799999 {
		t.Fatalf("x-opt-locked-until is the %s %d", until.Type(), until.Bits())
	}
}

func listedMessages(answer wire.Value) (entries []wire.Value) {
	for list := answer.Get("messages").Items(); list.More(); {
		entries = append(entries, list.Next())
	}
	return entries
}

func TestDotnetSessionReceiver(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, plainAndSessions)
	d := dialDotnet(t, cluster, node)
	later := amqptest.Described{Descriptor: wire.MessageAnnotations, Value: amqptest.Map{symbol("x-opt-scheduled-enqueue-time"), time.Now().Add(time.Hour)}}
	sender := d.sender("sessions")
	for _, encoded := range [][]byte{inSession("s", "a"), inSession("s", "b"), append(amqptest.Encode(later), inSession("s", "later")...)} {
		sender.send(nil, encoded).expect(wire.Accepted)
	}
	h := d.hold("S", sessionFilter("S"))
	ticks, _ := h.link.answer.Fields[13].Get("com.microsoft:locked-until-utc").Int()
	if left := time.Until(message.TimeOfTicks(ticks).Std()); !h.answeredFilter("com.microsoft:session-filter").Is("S") || left > time.Hour {
		t.Fatalf("the attach has another spelling, or %s left of its lock", left)
	}
	a, b := h.take("a"), h.take("b")

	// From another connection the token settles nothing, whether or not the request names a link.
	stranger := dialDotnet(t, cluster, node).hold("s", sessionFilter("other"))
	stranger.settle("session-lock-lost", "completed", a)
	stranger.link = nil
	stranger.settle("session-lock-lost", "completed", a)

	h.settle("", "defered", a)
	peeked := listedMessages(h.ask("", "peek-message", "from-sequence-number", int64(1), "message-count", int32(10)))
	if len(peeked) != 3 || !peeked[0].Get("lock-token").IsNull() {
		t.Fatalf("a peek shows %d messages, or gives a token away", len(peeked))
	}
	expectEndlessLock(t, peeked[0].Get("message").Bytes())

	fetched := listedMessages(h.ask("", "receive-by-sequence-number", "sequence-numbers", []any{int64(1)}, "receiver-settle-mode", 1))[0]
	expectEndlessLock(t, fetched.Get("message").Bytes())
	h.ask("", "renew-session-lock")
	a = [16]byte(fetched.Get("lock-token").Bytes())
	h.settle("", "completed", a)
	h.settle("message-lock-lost", "completed", a)
	h.settle("", "completed", b)
}

func TestDotnetNonExclusiveSessionIsRefused(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, plainAndSessions)
	d := dialDotnet(t, cluster, node)
	captured, _, err := wire.Cut([]byte("\x00\x80\x00\x00\x00\x13\x70\x00\x00\x0e\xc0\x05\x02\xa1\x01\x73\x40"))
	harness.Must(t, err)
	token := d.hold("s", amqptest.Map{nonExclusiveName, captured}).sessionToken()
	d.sessionReceiver("sessions", "exclusive")
	for _, c := range []struct {
		entity, reason string
		filter         amqptest.Map
	}{
		{"sessions", "session-cannot-be-locked", nonExclusive("s", nil)},
		{"sessions", "session-cannot-be-locked", nonExclusive("s", [16]byte{1})},
		{"sessions", "session-cannot-be-locked", nonExclusive("free", token)},
		{"sessions", "session-cannot-be-locked", nonExclusive("exclusive", token)},
		{"sessions", "session-cannot-be-locked", sessionFilter("s")},
		{"sessions", "the session's id", nonExclusive(nil, token)},
		{"sessions", "must be the uuid", nonExclusive("s", "token")},
		{"sessions", "must be a list", amqptest.Map{nonExclusiveName, "s"}},
		{"sessions", "not both", append(nonExclusive("t", nil), sessionFilter("t")...)},
		{"q", "does not require sessions", nonExclusive("s", nil)},
	} {
		if got := d.begin().tryReceiver(c.entity, c.filter).refusal; !strings.Contains(got, c.reason) {
			t.Errorf("%v: got %q, want %q", c.filter, got, c.reason)
		}
	}
}

func TestDotnetTakesASessionOver(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Entities: plainAndSessions})
	leader, followers := cluster.Leader(), cluster.Followers()
	here, there := dialDotnet(t, cluster, followers[0]), dialDotnet(t, cluster, followers[1])
	sender := here.sender("sessions")
	for _, body := range []string{"a", "b", "c", "d", "e"} {
		sender.send(nil, inSession("s", body)).expect(wire.Accepted)
	}
	first := here.hold("s", nonExclusive(nil, nil))
	token, a, b, c := first.sessionToken(), first.take("a"), first.take("b"), first.take("c")
	first.ask("", "set-session-state", "session-state", []byte("kept"))
	control := here.coordinator()
	transaction := control.declare()
	first.management.call(transaction, first.link, "update-disposition", amqptest.Map{"lock-tokens", []any{b}, "disposition-status", "completed"}, 200)

	leader.Kill()
	second := there.hold("s", nonExclusive("s", token))
	first.expectLost()
	if second.sessionToken() != token {
		t.Fatal("the token has changed")
	}
	first.settle("session-lock-lost", "completed", a)
	control.discharge(transaction, false).expect(wire.Rejected, "taken the session over")
	if state := second.ask("", "get-session-state").Get("session-state").Bytes(); string(state) != "kept" {
		t.Fatalf("the state is %q", state)
	}
	second.settle("", "completed", a)
	second.take("d")

	// In Microsoft's sample both receivers share a connection, so only the link's name tells their requests apart.
	third := there.hold("s", nonExclusive("s", token))
	second.expectLost()
	second.ask("session-lock-lost", "renew-session-lock")
	second.settle("session-lock-lost", "completed", b)
	third.settle("", "abandoned", b)
	third.take("b")
	third.take("e")

	// A request that names no link needs only the message's token.
	first.link = nil
	first.settle("", "completed", c)
}

func TestDotnetBatches(t *testing.T) {
	t.Parallel()
	const batchFormat, mostInABatch = 0x80013700, 104_857
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: plainAndSessions, Unfinalized: true})
	d := dialDotnet(t, cluster, cluster.Nodes[0])
	sender, management := d.sender("q"), d.management("q")
	sendBatch := func(count int, last []byte) dotnetOutcome {
		var batch wire.Encoder
		for next := data(""); count > 0; count-- {
			if count == 1 {
				next = last
			}
			batch.Describe(wire.Data)
			batch.Binary(next)
		}
		return sender.outcomeOf(sender.transfer(batchFormat, false, nil, batch.Buffer))
	}
	expectDeleted := func(want uint64) {
		t.Helper()
		request := amqptest.Map{"message-count", int32(5000), "enqueued-time-utc", time.Now().Add(time.Hour)}
		if _, answer := management.call(nil, nil, "batch-delete-messages", request, 200); answer.Get("message-count").Type() != wire.Int || answer.Get("message-count").Bits() != want {
			t.Fatalf("deleted %v, want %d", answer.Get("message-count"), want)
		}
	}
	sendBatch(mostInABatch, data("")).expect(wire.Rejected, "upgrade finalize")
	if refusal := d.begin().tryReceiver("sessions", nonExclusive("s", nil)).refusal; !strings.Contains(refusal, "upgrade finalize") {
		t.Fatalf("a non-exclusive session at version 1: %q", refusal)
	}
	cluster.Finalize()

	sendBatch(30_000, amqptest.Encode("no section")).expect(wire.Rejected, "in message 30000 of the batch")
	expectDeleted(0)
	// A quota admits the batch as a whole, however far that takes the sender beyond it.
	if result := cluster.Nodes[0].Run("quota", "set", "--key", harness.KeyName, "--messages-per-second", "100"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	sendBatch(mostInABatch, data("last")).expect(wire.Accepted)
	expectDeleted(4000)
	_, answer := management.call(nil, nil, "peek-message", amqptest.Map{"from-sequence-number", int64(mostInABatch), "message-count", int32(2)}, 200)
	if last := listedMessages(answer); len(last) != 1 || string(amqptest.Section(last[0].Get("message").Bytes(), wire.Data).Bytes()) != "last" {
		t.Fatalf("the batch ends with %v", last)
	}
}
