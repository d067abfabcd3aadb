package protocol

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// dotnet sends the frames of Azure.Messaging.ServiceBus 7.21, and reads the answers by that SDK's rules.
// Each call waits for its answer. What comes for other links meanwhile is kept for them.
type dotnet struct {
	*amqptest.Peer
	channels, requests int
	kept               []amqptest.Frame
}

// dotnetSession is an AMQP session. The SDK begins one for each link, or pair of links.
type dotnetSession struct {
	*dotnet
	channel, handles, nextDeliveryID int
}

type dotnetLink struct {
	*dotnetSession
	handle int
	name   string
	// answer is the server's attach, and refusal the condition and description of a link that it refused.
	answer   amqptest.Frame
	refusal  string
	received int
}

// dotnetNode is the pair of links to $cbs or to a $management node.
type dotnetNode struct{ requests, replies *dotnetLink }

const dotnetReplyTo = "0123456789abcdef0123456789abcdef"

// dialDotnet connects and presents a token for the whole namespace, signed with the root key.
func dialDotnet(t *testing.T, cluster *harness.Cluster, node *harness.Node) *dotnet {
	t.Helper()
	d := &dotnet{Peer: amqptest.Dial(t, node.Addr)}
	if code := d.SASL("MSSBCBS", nil); code != 0 {
		t.Fatalf("SASL MSSBCBS ended with code %d", code)
	}
	d.Open("localhost", 65536, nil, 60_000, nil, nil, nil, nil, amqptest.Map{symbol("product"), "Messaging.ServiceBus", symbol("version"), "7.21.0"})
	properties := amqptest.Map{"operation", "put-token", "type", "servicebus.windows.net:sastoken", "name", "amqps://localhost/"}
	status, _ := d.node("$cbs").request(nil, properties, token("", cluster.Key, time.Now().Add(time.Hour)))
	if status.Get("status-code").Bits() != 200 {
		t.Fatalf("the token was refused: %s", status.Get("status-description").Text())
	}
	return d
}

// await returns the first frame, kept or new, that is wanted.
func (d *dotnet) await(wanted func(amqptest.Frame) bool) amqptest.Frame {
	d.T.Helper()
	if at := slices.IndexFunc(d.kept, wanted); at >= 0 {
		frame := d.kept[at]
		d.kept = slices.Delete(d.kept, at, at+1)
		return frame
	}
	// Heartbeats would keep the reads going for ever.
	for deadline := time.Now().Add(harness.Patience); ; {
		frame := d.Read()
		if time.Now().After(deadline) {
			d.T.Fatal("gave up waiting for a frame")
		}
		if wanted(frame) {
			return frame
		}
		if frame.Performative == wire.Close {
			d.T.Fatalf("the connection was closed: %s", amqptest.ErrorText(frame.Fields[0]))
		}
		d.kept = append(d.kept, frame)
	}
}

func (d *dotnet) begin() *dotnetSession {
	d.T.Helper()
	s := &dotnetSession{dotnet: d, channel: d.channels}
	d.channels++
	d.Send(s.channel, wire.Begin, nil, 1, 5000, 5000, 262143)
	s.next(wire.Begin)
	return s
}

// next waits for a frame of this session.
func (s *dotnetSession) next(performative wire.Descriptor) amqptest.Frame {
	s.T.Helper()
	return s.await(func(f amqptest.Frame) bool { return f.Channel == s.channel && f.Performative == performative })
}

// next waits for an attach, flow, transfer or detach of this link.
func (l *dotnetLink) next(performative wire.Descriptor) amqptest.Frame {
	l.T.Helper()
	place := map[wire.Descriptor]int{wire.Attach: 1, wire.Flow: 4}[performative]
	return l.await(func(f amqptest.Frame) bool {
		return f.Channel == l.channel && f.Performative == performative && !f.Fields[place].IsNull() && f.Int(place) == l.handle
	})
}

// tryAttach leaves a refusal in the link. properties may be nil.
func (s *dotnetSession) tryAttach(receives bool, senderMode, receiverMode any, from, to amqptest.Described, properties any) *dotnetLink {
	s.T.Helper()
	l := &dotnetLink{dotnetSession: s, handle: s.handles, name: fmt.Sprintf("%p;%d:%d", s.dotnet, s.channel, s.handles)}
	s.handles++
	s.Send(s.channel, wire.Attach, l.name, l.handle, receives, senderMode, receiverMode, from, to, nil, nil, nil, nil, nil, nil, properties)
	if l.answer = l.next(wire.Attach); l.answer.Fields[5].IsNull() {
		l.refusal = amqptest.ErrorText(l.next(wire.Detach).Fields[2])
		s.Send(s.channel, wire.Detach, l.handle, true)
	} else if !receives {
		l.next(wire.Flow)
	}
	return l
}

// attached fails the test if the link was refused.
func (l *dotnetLink) attached() *dotnetLink {
	l.T.Helper()
	if l.refusal != "" {
		l.T.Fatalf("the attach was refused: %s", l.refusal)
	}
	return l
}

func (d *dotnet) sender(entity string) *dotnetLink {
	d.T.Helper()
	return d.begin().tryAttach(false, nil, nil, source("client", nil), target("/"+entity), amqptest.Map{symbol("com.microsoft:timeout"), 60_000}).attached()
}

// tryReceiver attaches in peek-lock mode. filter may be nil.
func (s *dotnetSession) tryReceiver(entity string, filter any) *dotnetLink {
	s.T.Helper()
	return s.tryAttach(true, nil, uint8(1), source("/"+entity, map[int]any{sourceFilter: filter}), target("client"), nil)
}

func (d *dotnet) receiver(entity string) *dotnetLink {
	d.T.Helper()
	return d.begin().tryReceiver(entity, nil).attached()
}

// sessionFilter asks for a session by its id, or with nil for the next one.
func sessionFilter(id any) amqptest.Map {
	return amqptest.Map{symbol("com.microsoft:session-filter"), id}
}

func (d *dotnet) sessionReceiver(entity string, id any) *dotnetLink {
	d.T.Helper()
	return d.begin().tryReceiver(entity, sessionFilter(id)).attached()
}

func (d *dotnet) coordinator() *dotnetLink {
	d.T.Helper()
	return d.begin().tryAttach(false, nil, nil, source("client", nil), amqptest.Composite(wire.Coordinator), nil).attached()
}

func (d *dotnet) management(entity string) dotnetNode {
	d.T.Helper()
	return d.node(entity + "/$management")
}

func (d *dotnet) node(address string) dotnetNode {
	d.T.Helper()
	s := d.begin()
	n := dotnetNode{
		requests: s.tryAttach(false, uint8(1), nil, source("", nil), target(address), nil).attached(),
		replies:  s.tryAttach(true, uint8(1), nil, source(address, nil), target(dotnetReplyTo), nil).attached(),
	}
	return n
}

// inTransaction wraps an outcome, or nil, unless transaction is nil.
func inTransaction(transaction []byte, outcome any) any {
	if transaction == nil {
		return outcome
	}
	return amqptest.Composite(wire.TransactionalState, transaction, outcome)
}

// transfer cuts a message into frames, and returns its delivery id.
func (l *dotnetLink) transfer(format int, settled bool, transaction, payload []byte) int {
	l.T.Helper()
	const mostInAFrame = 65000
	id := l.nextDeliveryID
	l.nextDeliveryID++
	for more := true; more; {
		part := payload[:min(len(payload), mostInAFrame)]
		payload = payload[len(part):]
		more = len(payload) > 0
		head := amqptest.Composite(wire.Transfer, l.handle, id, []byte{byte(id)}, format, settled, more, nil, inTransaction(transaction, nil))
		l.Write(amqptest.EncodeFrame(l.channel, head, part))
	}
	return id
}

// dotnetOutcome is an outcome as the SDK sees it, taken out of its transactional state.
type dotnetOutcome struct {
	t       testing.TB
	kind    wire.Descriptor
	fields  []wire.Value
	settled bool
}

// disposition waits for the server's next word on a delivery that the client sent, or else received.
func (s *dotnetSession) disposition(sent bool, id int) (dotnetOutcome, wire.Value) {
	s.T.Helper()
	frame := s.await(func(f amqptest.Frame) bool {
		return f.Channel == s.channel && f.Performative == wire.Disposition && (f.Int(0) == 1) == sent && f.Int(1) <= id && id <= f.Int(2)
	})
	if frame.Int(1) != frame.Int(2) {
		// It answers other deliveries too.
		s.kept = append(s.kept, frame)
	}
	outcome := dotnetOutcome{t: s.T, settled: frame.Int(3) == 1}
	if outcome.kind, outcome.fields = amqptest.Fields(frame.Fields[4]); outcome.kind == wire.TransactionalState {
		outcome.kind, outcome.fields = amqptest.Fields(outcome.fields[1])
	}
	return outcome, frame.Fields[4]
}

// expect checks the kind of the outcome, and that a rejection's condition and description hold every one of texts.
func (o dotnetOutcome) expect(want wire.Descriptor, texts ...string) {
	o.t.Helper()
	var reason wire.Value
	if o.kind == wire.Rejected {
		reason = o.fields[0]
	}
	if o.kind != want {
		o.t.Fatalf("got outcome 0x%x, want 0x%x %s", o.kind, want, amqptest.ErrorText(reason))
	}
	(&amqptest.Peer{T: o.t}).ExpectError(reason, texts...)
}

// send sends an encoded message. transaction may be nil.
func (l *dotnetLink) send(transaction, message []byte) dotnetOutcome {
	l.T.Helper()
	return l.outcomeOf(l.transfer(0, false, transaction, message))
}

// outcomeOf always loses the race in the SDK's AMQP library: a delivery whose first answer settles it counts as accepted.
func (l *dotnetLink) outcomeOf(id int) dotnetOutcome {
	l.T.Helper()
	outcome, state := l.disposition(true, id)
	if outcome.settled {
		return dotnetOutcome{t: l.T, kind: wire.Accepted, settled: true}
	}
	l.Send(l.channel, wire.Disposition, false, id, nil, true, state)
	if again, _ := l.disposition(true, id); !again.settled || again.kind != outcome.kind {
		l.T.Fatalf("the outcome 0x%x was followed by 0x%x (settled: %t)", outcome.kind, again.kind, again.settled)
	}
	return outcome
}

func (l *dotnetLink) declare() (transaction []byte) {
	l.T.Helper()
	outcome := l.send(nil, value(amqptest.Composite(wire.Declare)))
	outcome.expect(wire.Declared)
	return outcome.fields[0].Bytes()
}

func (l *dotnetLink) discharge(transaction []byte, fail bool) dotnetOutcome {
	l.T.Helper()
	return l.send(nil, value(amqptest.Composite(wire.Discharge, transaction, fail)))
}

// credit asks for so many more messages than have been received.
func (l *dotnetLink) credit(count int) {
	l.T.Helper()
	l.Send(l.channel, wire.Flow, 0, 1<<30, 1, 5000, l.handle, l.received, count)
}

// receive asks for one message, and joins its frames. Int(1) of the result is the delivery id.
func (l *dotnetLink) receive() amqptest.Frame {
	l.T.Helper()
	l.credit(1)
	l.received++
	whole := l.next(wire.Transfer)
	for last := whole; last.Int(5) == 1; whole.Payload = append(whole.Payload, last.Payload...) {
		last = l.next(wire.Transfer)
	}
	return whole
}

// settle states an outcome and waits for the answer. transaction may be nil.
func (l *dotnetLink) settle(transaction []byte, delivery amqptest.Frame, outcome amqptest.Described) dotnetOutcome {
	l.T.Helper()
	l.Send(l.channel, wire.Disposition, true, delivery.Int(1), nil, false, inTransaction(transaction, outcome))
	answer, _ := l.disposition(false, delivery.Int(1))
	return answer
}

// request returns the reply's application properties and its body. transaction may be nil.
func (n dotnetNode) request(transaction []byte, properties amqptest.Map, body any) (status, answer wire.Value) {
	l := n.requests
	l.T.Helper()
	l.requests++
	l.transfer(0, true, transaction, append(amqptest.Encode(
		amqptest.Composite(wire.Properties, fmt.Sprint("request", l.requests), nil, nil, nil, dotnetReplyTo),
		amqptest.Described{Descriptor: wire.ApplicationProperties, Value: properties},
	), value(body)...))
	reply := n.replies.receive().Payload
	return amqptest.Section(reply, wire.ApplicationProperties), amqptest.Section(reply, wire.AMQPValue)
}

// call expects a management operation to end with a status. associated is the link that the request names, or nil.
func (n dotnetNode) call(transaction []byte, associated *dotnetLink, operation string, body amqptest.Map, want int) (status, answer wire.Value) {
	n.requests.T.Helper()
	properties := amqptest.Map{"operation", "com.microsoft:" + operation, "com.microsoft:server-timeout", 60_000}
	if associated != nil {
		properties = append(properties, "associated-link-name", associated.name)
	}
	status, answer = n.request(transaction, properties, body)
	if got := int(status.Get("statusCode").Bits()); got != want {
		n.requests.T.Fatalf("%s: got status %d, want %d: %s", operation, got, want, status.Get("statusDescription").Text())
	}
	return status, answer
}

// inSession encodes a message that has a session id.
func inSession(id, body string) []byte {
	return append(amqptest.Encode(amqptest.Composite(wire.Properties, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, id)), data(body)...)
}

// plainAndSessions has the queue "q", and the queue "sessions" that requires them.
var plainAndSessions = harness.Entities(`"Queues": [{"Name": "q"}, {"Name": "sessions", "Properties": {"RequiresSession": true}}]`)

func TestDotnetHearsEveryOutcomeAsWhatItIs(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, plainAndSessions)
	d := dialDotnet(t, cluster, node)
	sender, control := d.sender("sessions"), d.coordinator()
	if size := sender.answer.Fields[13].Get("com.microsoft:max-message-batch-size"); size.Type() != wire.Long || size.Bits() != 1<<20 {
		t.Errorf("the largest batch is the %s %d", size.Type(), size.Bits())
	}

	sender.send(nil, data("no session")).expect(wire.Rejected, "SessionId")
	sender.send(nil, []byte{0xff}).expect(wire.Rejected, "malformed")
	sender.send(nil, inSession("s", string(make([]byte, 2<<20)))).expect(wire.Rejected, "amqp:link:message-size-exceeded")
	sender.send([]byte("unknown"), inSession("s", "lost")).expect(wire.Rejected, "amqp:transaction:unknown-id")
	control.discharge([]byte("unknown"), false).expect(wire.Rejected, "amqp:transaction:unknown-id")

	transaction := control.declare()
	for _, outcome := range []dotnetOutcome{
		sender.send(nil, inSession("s", "a")), sender.send(transaction, inSession("s", "b")), control.discharge(transaction, false),
	} {
		if outcome.expect(wire.Accepted); !outcome.settled {
			t.Error("an accepted message took two dispositions")
		}
	}
	expectBodies(t, node.AMQP(), "sessions", "a", "b")
}
