package protocol

import (
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func TestDotnetSettlesAgainAfterARollback(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, plainAndSessions)
	d := dialDotnet(t, cluster, node)
	control := d.coordinator()
	for queue, receiver := range map[string]*dotnetLink{"q": d.receiver("q"), "sessions": d.sessionReceiver("sessions", "s")} {
		d.sender(queue).send(nil, inSession("s", "a")).expect(wire.Accepted)
		delivery := receiver.receive()
		// The SDK forgets a delivery once the server has settled it.
		complete := func(transaction []byte, want wire.Descriptor) {
			t.Helper()
			answer := receiver.settle(transaction, delivery, accepted)
			if answer.expect(want); answer.settled {
				t.Fatalf("%s: the delivery was settled before a commit", queue)
			}
		}
		undone := control.declare()
		complete(undone, wire.Accepted)
		control.discharge(undone, true).expect(wire.Accepted)
		complete(undone, wire.Rejected)

		transaction := control.declare()
		complete(transaction, wire.Accepted)
		control.discharge(transaction, false).expect(wire.Accepted)
		if last, _ := receiver.disposition(false, delivery.Int(1)); !last.settled || last.kind != wire.Accepted {
			t.Fatalf("%s: the commit was followed by %+v", queue, last)
		}
		expectBodies(t, node.AMQP(), queue)
	}
}

func TestDotnetSchedulesAndCancelsInOneTransaction(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Queues("q"))
	d, conn := dialDotnet(t, cluster, node), node.AMQP()
	control, management := d.coordinator(), d.management("q")
	schedule := func(transaction []byte, bodies ...string) (numbers []int64) {
		var messages []any
		for _, body := range bodies {
			when := amqptest.Map{symbol("x-opt-scheduled-enqueue-time"), time.Now().Add(time.Hour)}
			messages = append(messages, amqptest.Map{"message", append(amqptest.Encode(amqptest.Described{Descriptor: wire.MessageAnnotations, Value: when}), data(body)...)})
		}
		_, answer := management.call(transaction, nil, "schedule-message", amqptest.Map{"messages", messages}, 200)
		for items := answer.Get("sequence-numbers").Items(); items.More(); {
			numbers = append(numbers, int64(items.Next().Bits()))
		}
		return numbers
	}
	cancel := func(transaction []byte, numbers ...any) {
		management.call(transaction, nil, "cancel-scheduled-message", amqptest.Map{"sequence-numbers", numbers}, 200)
	}

	transaction := control.declare()
	cancel(transaction, schedule(transaction, "alone")[0])
	control.discharge(transaction, false).expect(wire.Accepted)
	expectBodies(t, conn, "q")

	earlier := schedule(nil, "earlier")
	transaction = control.declare()
	numbers := schedule(transaction, "a", "b", "c")
	cancel(transaction, numbers[1], earlier[0])
	control.discharge(transaction, false).expect(wire.Accepted)
	expectBodies(t, conn, "q", "a", "c")
	cancel(nil, numbers[2])
	expectBodies(t, conn, "q", "a")
}

func TestDotnetHearsOfARefusedSendBeforeTheCommit(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [{"Name": "q"}, {"Name": "sessions", "Properties": {"RequiresSession": true}},
		{"Name": "small", "Properties": {"MaxSizeInMegabytes": 1}}, {"Name": "disabled"}]`))
	d := dialDotnet(t, cluster, node)
	control, plain, small, disabled := d.coordinator(), d.sender("q"), d.sender("small"), d.sender("disabled")
	if result := node.Run("queue", "update", "disabled", "--status", "SendDisabled"); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	half := data(strings.Repeat("x", 600<<10))
	for reason, sender := range map[string]*dotnetLink{"SessionId": d.sender("sessions"), "currently disabled": disabled, "maximum entity size": small} {
		transaction := control.declare()
		plain.send(transaction, data("never")).expect(wire.Accepted)
		small.send(transaction, half).expect(wire.Accepted)
		sender.send(transaction, half).expect(wire.Rejected, reason)
		control.discharge(transaction, false).expect(wire.Rejected, "amqp:transaction:rollback", reason)
	}
	expectBodies(t, node.AMQP(), "q")
}
