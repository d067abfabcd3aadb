package protocol

import (
	"reflect"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func TestSettleByTokenFromAnotherNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Entities: harness.Queues("q")})
	first, second := cluster.Nodes[0].AMQP(), cluster.Nodes[1].AMQP()
	send(t, newSession(t, first), "q", text("a"), text("b"))

	receiver, a := lockOne(t, newSession(t, first), "q")
	token, tag := a.DeliveryAnnotations["x-opt-lock-token"].(amqp.UUID), a.DeliveryTag
	if want := append([]byte{tag[3], tag[2], tag[1], tag[0], tag[5], tag[4], tag[7], tag[6]}, tag[8:]...); amqp.UUID(want) != token {
		t.Fatalf("the tag %x is not the token %x in GUID order", tag, token)
	}
	complete := map[string]any{"lock-tokens": []amqp.UUID{token}, "disposition-status": "completed"}
	if _, ok := manage(t, second, "q", "renew-lock", complete, 200)["expirations"].([]time.Time); !ok {
		t.Fatal("expirations is not an array of timestamps")
	}
	manage(t, second, "q", "update-disposition", complete, 200)
	manage(t, second, "q", "update-disposition", complete, 410)
	expectCondition(t, receiver.AcceptMessage(harness.Context(t), a), "com.microsoft:message-lock-lost", "")

	_, b := lockOne(t, newSession(t, first), "q")
	harness.Must(t, first.Close())
	manage(t, second, "q", "update-disposition", map[string]any{
		"lock-tokens": []amqp.UUID{b.DeliveryAnnotations["x-opt-lock-token"].(amqp.UUID)}, "disposition-status": "suspended", "deadletter-reason": "why",
	}, 200)
	expectBodies(t, second, "q")
	if _, dead := lockOne(t, newSession(t, second), "q/$deadletterqueue"); dead.ApplicationProperties["DeadLetterReason"] != "why" {
		t.Fatalf("the dead letter has properties %v", dead.ApplicationProperties)
	}
}

func TestManagement(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`
		"Queues": [{"Name": "purge"}, {"Name": "later"}, {"Name": "sessions", "Properties": {"RequiresSession": true}}],
		"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s"}]}]`))
	conn := node.AMQP()

	t.Run("bad requests", func(t *testing.T) {
		manage(t, conn, "purge", "no-such-operation", map[string]any{}, 501)
		manage(t, conn, "purge", "peek-message", map[string]any{"from-sequence-number": "one"}, 400)
		manage(t, conn, "purge", "renew-lock", map[string]any{"lock-tokens": []string{"x"}}, 400)
		manage(t, conn, "purge", "update-disposition", map[string]any{"lock-tokens": []amqp.UUID{{}}, "disposition-status": "lost"}, 400)
	})

	t.Run("batch delete", func(t *testing.T) {
		send(t, newSession(t, conn), "purge", text("a"), text("b"), text("c"))
		request := map[string]any{"message-count": int32(2), "enqueued-time-utc": time.Now().Add(time.Hour)}
		if count := manage(t, conn, "purge", "batch-delete-messages", request, 200)["message-count"]; count != int32(2) {
			t.Fatalf("deleted %#v", count)
		}
		expectBodies(t, conn, "purge", "c")
	})

	t.Run("schedule and cancel", func(t *testing.T) {
		message := text("a")
		message.Annotations = amqp.Annotations{"x-opt-scheduled-enqueue-time": time.Now().Add(time.Hour)}
		encoded, err := message.MarshalBinary()
		harness.Must(t, err)
		entry := map[string]any{"message": encoded}
		numbers := manage(t, conn, "later", "schedule-message", map[string]any{"messages": []any{entry, entry}}, 200)["sequence-numbers"].([]int64)
		// A token may cover a dead-letter queue alone, so its node must not reach the entity.
		manage(t, conn, "later/$deadletterqueue", "cancel-scheduled-message", map[string]any{"sequence-numbers": numbers}, 400)
		manage(t, conn, "later", "cancel-scheduled-message", map[string]any{"sequence-numbers": numbers[1:]}, 200)
		expectBodies(t, conn, "later", "a")
	})

	t.Run("rules", func(t *testing.T) {
		const subscription = "t/Subscriptions/s"
		red := map[string]any{"rule-name": "red", "rule-description": map[string]any{
			"correlation-filter": map[string]any{"label": nil, "properties": map[string]any{"color": "red"}},
			"sql-rule-action":    map[string]any{"expression": "SET seen = 1"},
		}}
		manage(t, conn, subscription, "add-rule", red, 200)
		manage(t, conn, subscription, "add-rule", red, 409)
		manage(t, conn, subscription, "add-rule", map[string]any{"rule-name": "bad", "rule-description": map[string]any{"sql-filter": map[string]any{"expression": "a = = 1"}}}, 400)
		manage(t, conn, subscription, "remove-rule", map[string]any{"rule-name": "$Default"}, 200)
		manage(t, conn, subscription, "remove-rule", map[string]any{"rule-name": "$Default"}, 404)
		if rules := manage(t, conn, subscription, "enumerate-rules", map[string]any{"skip": int32(0), "top": int32(100)}, 200)["rules"].([]any); len(rules) != 1 {
			t.Fatalf("got rules %v", rules)
		}
		match := text("match")
		match.ApplicationProperties = map[string]any{"color": "red"}
		send(t, newSession(t, conn), "t", text("no match"), match)
		expectBodies(t, conn, subscription, "match")
	})

	// Go's SDK sends nil as an empty binary, and Microsoft's live tests expect none back.
	t.Run("an empty session state clears it, as null does", func(t *testing.T) {
		holder := node.AMQP()
		_, err := newSession(t, holder).NewReceiver(harness.Context(t), "sessions", &amqp.ReceiverOptions{
			Filters: []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, "stateful")},
		})
		harness.Must(t, err)
		full := []byte("state")
		for _, step := range [][2]any{{full, full}, {[]byte{}, nil}, {full, full}, {nil, nil}} {
			state, want := step[0], step[1]
			manage(t, holder, "sessions", "set-session-state", map[string]any{"session-id": "stateful", "session-state": state}, 200)
			got := manage(t, holder, "sessions", "get-session-state", map[string]any{"session-id": "stateful"}, 200)["session-state"]
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("set %#v and got %#v", state, got)
			}
		}
	})

	t.Run("sessions", func(t *testing.T) {
		const filterName = amqptest.Symbol("com.microsoft:session-filter")
		peer := signIn(t, cluster, node, 100)
		attach := func(handle int, id any, timeout int) {
			source := amqptest.Composite(wire.Source, "sessions", nil, nil, nil, nil, nil, nil, amqptest.Map{filterName, id})
			peer.Send(0, wire.Attach, string(rune('a'+handle)), handle, true, uint8(0), uint8(1), source, target(""),
				nil, nil, nil, nil, nil, nil, amqptest.Map{amqptest.Symbol("com.microsoft:timeout"), timeout})
		}
		expectSession := func() wire.Value {
			answer := peer.Expect(wire.Attach)
			_, source := amqptest.Fields(answer.Fields[5])
			if len(source) == 0 || answer.Fields[13].Get("com.microsoft:locked-until-utc").Type() != wire.Long {
				t.Fatal("the attach was refused, or has no lock time")
			}
			return source[7].Get(string(filterName))
		}
		attach(0, nil, 100)
		expectRefusal(peer, "com.microsoft:timeout")

		attach(1, nil, 60_000)
		peer.Send(0, wire.Detach, 1, true) // a client that has left must lock nothing
		peer.Expect(wire.Attach)
		peer.Expect(wire.Detach)

		attach(2, nil, 60_000)
		message := text("a")
		message.Properties = &amqp.MessageProperties{GroupID: new("s1")}
		send(t, newSession(t, conn), "sessions", message)
		if id := expectSession(); !id.Is("s1") {
			t.Fatalf("got the %s %q", id.Type(), id.Bytes())
		}
		attach(3, "s1", 60_000)
		expectRefusal(peer, "com.microsoft:session-cannot-be-locked")
		manage(t, conn, "sessions", "set-session-state", map[string]any{"session-id": "s1", "session-state": []byte("not the holder")}, 410)

		peer.Send(0, wire.Detach, 2, true)
		peer.Expect(wire.Detach)
		attach(4, amqptest.Described{Descriptor: 0x137000000C, Value: "s1"}, 60_000)
		if descriptor, id := expectSession().Composite(); descriptor != 0x137000000C || !id.Is("s1") {
			t.Fatalf("got descriptor 0x%x and id %q", descriptor, id.Bytes())
		}
		all := map[string]any{"last-updated-time": time.UnixMilli(253402300800000), "skip": int32(0), "top": int32(100)}
		manage(t, conn, "sessions/$deadletterqueue", "get-message-sessions", all, 400)
		if got := manage(t, conn, "sessions", "get-message-sessions", all, 200); !reflect.DeepEqual(got, map[string]any{"sessions-ids": []string{"s1"}, "skip": int32(1)}) {
			t.Fatalf("got %#v", got)
		}
	})
}
