package protocol

import (
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	coordinatorLink = iota
	outLink
	auditLink
	inLink
)

// worker takes messages from the queue "in", and sends to "out" and "audit".
type worker struct {
	*amqptest.Peer
	nextID, received int
}

func newWorker(t *testing.T, cluster *harness.Cluster, node *harness.Node) *worker {
	w := &worker{Peer: signIn(t, cluster, node, 1000)}
	w.AttachSender(coordinatorLink, amqptest.Composite(wire.Coordinator))
	w.AttachSender(outLink, target("out"))
	// The older way to reach a second entity: send-via.
	w.Send(0, wire.Attach, "via", auditLink, false, nil, nil, amqptest.Composite(wire.Source), target("in"),
		nil, nil, nil, nil, nil, nil, amqptest.Map{amqptest.Symbol("com.microsoft:transfer-destination-address"), "audit"})
	if echoed := w.Expect(wire.Attach).Fields[13].Get("com.microsoft:transfer-destination-address"); !echoed.Is("audit") {
		t.Fatalf("the destination came back as %q", echoed.Bytes())
	}
	w.Expect(wire.Flow)
	w.AttachReceiver(inLink, "in")
	return w
}

func (w *worker) transfer(link int, state any, payload []byte) {
	w.Transfer(link, w.nextID, state, payload)
	w.nextID++
}

func (w *worker) declare() []byte {
	w.T.Helper()
	w.transfer(coordinatorLink, nil, value(amqptest.Composite(wire.Declare)))
	return expectOutcome(w.Peer, wire.Declared)[0].Bytes()
}

func (w *worker) discharge(id []byte, fail bool) {
	w.transfer(coordinatorLink, nil, value(amqptest.Composite(wire.Discharge, id, fail)))
}

func (w *worker) lock() (deliveryID int) {
	w.T.Helper()
	w.Credit(inLink, w.received, 1, false)
	w.received++
	return w.Expect(wire.Transfer).Int(1)
}

// work completes a delivery and sends its results, all in a new transaction.
func (w *worker) work(deliveryID int, body string) []byte {
	w.T.Helper()
	id := w.declare()
	expectAccepted := func() {
		w.T.Helper()
		_, state := amqptest.Fields(w.Expect(wire.Disposition).Fields[4])
		if outcome, _ := state[1].Composite(); outcome != wire.Accepted || string(state[0].Bytes()) != string(id) {
			w.T.Fatalf("got outcome 0x%x in transaction %x", outcome, state[0].Bytes())
		}
	}
	for _, link := range []int{outLink, auditLink} {
		w.transfer(link, amqptest.Composite(wire.TransactionalState, id), data(body))
		expectAccepted()
	}
	w.Send(0, wire.Disposition, true, deliveryID, nil, false, amqptest.Composite(wire.TransactionalState, id, accepted))
	expectAccepted()
	return id
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Entities: harness.Queues("in", "out", "audit")})
	followers := cluster.Followers()
	conn, w := followers[1].AMQP(), newWorker(t, cluster, followers[0])
	expectState := func(in []string, results ...string) {
		t.Helper()
		expectBodies(t, conn, "in", in...)
		expectBodies(t, conn, "out", results...)
		expectBodies(t, conn, "audit", results...)
	}
	send(t, newSession(t, conn), "in", text("1"), text("2"), text("3"))

	t.Log("a rollback changes nothing and keeps the lock")
	first := w.lock()
	id := w.work(first, "rolled back")
	w.discharge(id, true)
	expectOutcome(w.Peer, wire.Accepted)
	w.discharge(id, false)
	expectRejection(w.Peer, "amqp:transaction:unknown-id")
	w.transfer(outLink, amqptest.Composite(wire.TransactionalState, id), data("too late"))
	expectRejection(w.Peer, "amqp:transaction:unknown-id")

	t.Log("nothing shows before the commit, and all of it after")
	id = w.work(first, "a")
	expectState([]string{"1", "2", "3"})
	w.discharge(id, false)
	expectOutcome(w.Peer, wire.TransactionalState)
	expectOutcome(w.Peer, wire.Accepted)
	expectState([]string{"2", "3"}, "a")

	t.Log("a lock lost before the commit fails the whole")
	second := w.lock()
	id = w.work(second, "lock lost")
	w.Send(0, wire.Disposition, true, second, nil, false, amqptest.Composite(wire.Released))
	expectOutcome(w.Peer, wire.Released)
	w.discharge(id, false)
	expectRejection(w.Peer, "amqp:transaction:rollback", "lock")
	expectState([]string{"2", "3"}, "a")

	t.Log("the leader dies between declare and discharge")
	id = w.work(w.lock(), "b")
	cluster.Leader().Kill()
	w.discharge(id, false)
	expectOutcome(w.Peer, wire.TransactionalState)
	expectOutcome(w.Peer, wire.Accepted)
	expectState([]string{"3"}, "a", "b")

	t.Log("a transaction that had a send refused cannot commit")
	id = w.declare()
	for range 100 {
		w.transfer(outLink, amqptest.Composite(wire.TransactionalState, id), data("many"))
		expectOutcome(w.Peer, wire.TransactionalState)
	}
	w.transfer(outLink, amqptest.Composite(wire.TransactionalState, id), data("too many"))
	expectRejection(w.Peer, "100 messages")
	w.discharge(id, false)
	expectRejection(w.Peer, "amqp:transaction:rollback")

	t.Log("losing the control link rolls back")
	id = w.work(w.lock(), "cut off")
	w.Send(0, wire.Detach, coordinatorLink, true)
	w.Expect(wire.Detach)
	w.AttachSender(coordinatorLink, amqptest.Composite(wire.Coordinator))
	w.discharge(id, false)
	expectRejection(w.Peer, "amqp:transaction:unknown-id")
	expectState([]string{"3"}, "a", "b")
}

func TestManagementInsideATransaction(t *testing.T) {
	t.Parallel()
	const requestLink, replyLink = inLink + 1, inLink + 2
	cluster, node := startNode(t, harness.Queues("in", "out", "audit"))
	conn, w := node.AMQP(), newWorker(t, cluster, node)
	w.AttachSender(requestLink, target("in/$management"))
	w.AttachReceiver(replyLink, "in/$management")
	w.Credit(replyLink, 0, 100, false)
	request := func(id []byte, operation string, body amqptest.Map) wire.Value {
		t.Helper()
		properties := amqptest.Encode(amqptest.Described{Descriptor: wire.ApplicationProperties, Value: amqptest.Map{"operation", "com.microsoft:" + operation}})
		w.transfer(requestLink, amqptest.Composite(wire.TransactionalState, id), append(properties, value(body)...))
		expectOutcome(w.Peer, wire.TransactionalState)
		reply := w.Expect(wire.Transfer).Payload
		if status := amqptest.Section(reply, wire.ApplicationProperties); status.Get("statusCode").Bits() != 200 {
			t.Fatalf("%s: %s", operation, status.Get("statusDescription").Text())
		}
		return amqptest.Section(reply, wire.AMQPValue)
	}
	send(t, newSession(t, conn), "in", text("now"))
	_, locked := lockOne(t, newSession(t, conn), "in")
	token := [16]byte(locked.DeliveryAnnotations["x-opt-lock-token"].(amqp.UUID))
	later := text("later")
	later.Annotations = amqp.Annotations{"x-opt-scheduled-enqueue-time": time.Now().Add(time.Hour)}
	encoded, err := later.MarshalBinary()
	harness.Must(t, err)
	finish := func(id []byte, fail bool, want string) {
		t.Helper()
		w.discharge(id, fail)
		expectOutcome(w.Peer, wire.Accepted)
		expectBodies(t, conn, "in", want)
	}

	var number int64
	for _, fail := range []bool{true, false} {
		id := w.declare()
		request(id, "update-disposition", amqptest.Map{"lock-tokens", []any{token}, "disposition-status", "completed"})
		numbers := request(id, "schedule-message", amqptest.Map{"messages", []any{amqptest.Map{"message", encoded}}}).Get("sequence-numbers").Items()
		number, _ = numbers.Next().Int()
		expectBodies(t, conn, "in", "now")
		finish(id, fail, map[bool]string{true: "now", false: "later"}[fail])
	}

	t.Log("the number given before the commit cancels the message")
	id := w.declare()
	request(id, "cancel-scheduled-message", amqptest.Map{"sequence-numbers", []any{int(number)}})
	expectBodies(t, conn, "in", "later")
	w.discharge(id, false)
	expectOutcome(w.Peer, wire.Accepted)
	expectBodies(t, conn, "in")
}
