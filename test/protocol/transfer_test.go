package protocol

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func TestTransfers(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [
		{"Name": "large", "Properties": {"MaxMessageSizeInKilobytes": 102400}},
		{"Name": "small"}, {"Name": "types"}, {"Name": "batch"}, {"Name": "flow"}, {"Name": "deleting"}, {"Name": "stalled"}, {"Name": "release"}]`))
	conn := node.AMQP()

	t.Run("many frames both ways", func(t *testing.T) {
		body := make([]byte, 20<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(body)
		send(t, newSession(t, conn), "large", amqp.NewMessage(body))
		if _, message := lockOne(t, newSession(t, conn), "large"); !bytes.Equal(message.GetData(), body) {
			t.Fatal("the body changed")
		}
	})

	t.Run("an oversized message", func(t *testing.T) {
		peer := signIn(t, cluster, node, 100)
		peer.AttachSender(0, target("small"))
		parts := slices.Collect(slices.Chunk(data(strings.Repeat("x", 2<<20)), 60_000))
		for i, part := range parts {
			peer.Write(amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 0, 0, []byte{}, 0, false, i < len(parts)-1), part))
		}
		expectRejection(peer, "amqp:link:message-size-exceeded")
		expectBodies(t, conn, "small")
	})

	t.Run("everything comes back as sent", func(t *testing.T) {
		sent := &amqp.Message{
			Header:              &amqp.MessageHeader{Durable: true, Priority: 9},
			DeliveryAnnotations: amqp.Annotations{"x-hop": "h"},
			Annotations:         amqp.Annotations{"x-mine": int16(3), "x-opt-sequence-number": int64(99)},
			Properties: &amqp.MessageProperties{
				MessageID: amqp.UUID{1}, CorrelationID: []byte{2}, UserID: []byte("u"), To: new("to"), Subject: new(""),
				ContentType: new("a/b"), ContentEncoding: new("gzip"), GroupID: new("g"), GroupSequence: new(uint32(5)),
			},
			ApplicationProperties: map[string]any{"null": nil, "int8": int8(-1), "uint16": uint16(2), "float32": float32(1.5), "list": []any{"a", true}},
			Sequence:              [][]any{{"a"}, {int64(1)}},
			Footer:                amqp.Annotations{"sum": "s"},
		}
		send(t, newSession(t, conn), "types", sent)
		_, got := lockOne(t, newSession(t, conn), "types")
		for _, pair := range [][2]any{
			{got.Header, sent.Header}, {got.Properties, sent.Properties}, {got.ApplicationProperties, sent.ApplicationProperties},
			{got.Sequence, sent.Sequence}, {got.Footer, sent.Footer}, {got.DeliveryAnnotations["x-hop"], "h"},
			{got.Annotations["x-mine"], int16(3)}, {got.Annotations["x-opt-sequence-number"], int64(1)},
		} {
			if !reflect.DeepEqual(pair[0], pair[1]) {
				t.Errorf("got %#v, want %#v", pair[0], pair[1])
			}
		}
	})

	t.Run("a batch is all or nothing", func(t *testing.T) {
		peer := signIn(t, cluster, node, 100)
		peer.AttachSender(0, target("batch"))
		batch := func(id int, second []byte) {
			peer.Write(amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 0, id, []byte{}, 0x80013700),
				append(data(string(data("a"))), data(string(second))...)))
		}
		batch(0, []byte{0xff})
		expectRejection(peer, "message 2 of the batch")
		batch(1, data("b"))
		expectOutcome(peer, wire.Accepted)
		expectBodies(t, conn, "batch", "a", "b")
	})

	t.Run("window, credit and drain", func(t *testing.T) {
		send(t, newSession(t, conn), "flow", text("1"), text("2"), text("3"), text("4"))
		peer := signIn(t, cluster, node, 1)
		peer.AttachReceiver(0, "flow")
		peer.Send(0, wire.Flow, 0, 1, 0, 100, 0, 0, 2)
		peer.Expect(wire.Transfer)
		peer.Sync() // the window holds back the second
		peer.Send(0, wire.Flow, 1, 100, 0, 100)
		peer.Expect(wire.Transfer)
		peer.Sync() // credit holds back the third
		peer.Credit(0, 2, 10, false)
		peer.Expect(wire.Transfer)
		peer.Expect(wire.Transfer)
		peer.Credit(0, 4, 8, true)
		if flow := peer.Expect(wire.Flow); flow.Int(5) != 12 || flow.Int(6) != 0 || flow.Int(8) != 1 {
			t.Fatalf("the drain was answered with count %d, credit %d, drain %d", flow.Int(5), flow.Int(6), flow.Int(8))
		}
		send(t, newSession(t, conn), "flow", text("5"), text("6"))
		if _, message := lockOne(t, newSession(t, conn), "flow"); string(message.GetData()) != "5" || message.Header.DeliveryCount != 0 {
			t.Fatalf("after the drain, another receiver got %q with count %d", message.GetData(), message.Header.DeliveryCount)
		}
		peer.Sync()
		peer.Credit(0, 12, 1, false)
		if body := amqptest.Section(peer.Expect(wire.Transfer).Payload, wire.Data).Bytes(); string(body) != "6" {
			t.Fatalf("new credit brought %q", body)
		}
	})

	t.Run("draining a deleting receiver loses nothing", func(t *testing.T) {
		const count = 100
		for i := range count {
			send(t, newSession(t, conn), "deleting", text(fmt.Sprint(i)))
		}
		peer := signIn(t, cluster, node, 1000)
		peer.Send(0, wire.Attach, "link", 0, true, uint8(1), nil, amqptest.Composite(wire.Source, "deleting"), target(""))
		peer.Expect(wire.Attach)
		deadline := time.Now().Add(harness.Patience)
		for received, deliveryCount, round := 0, 0, 0; received < count; round++ {
			if time.Now().After(deadline) {
				t.Fatalf("only %d messages arrived", received)
			}
			peer.Credit(0, deliveryCount, 7, false)
			// Growing pauses make the drain meet the deletes at every stage.
			time.Sleep(time.Duration(round) * 100 * time.Microsecond)
			peer.Credit(0, deliveryCount, 7, true)
			deliveryCount += 7
			for frame := peer.Read(); frame.Performative == wire.Transfer; frame = peer.Read() {
				if body := amqptest.Section(frame.Payload, wire.Data).Bytes(); string(body) != fmt.Sprint(received) || frame.Int(4) != 1 {
					t.Fatalf("message %d is %q, settled: %d", received, body, frame.Int(4))
				}
				received++
			}
		}
		expectBodies(t, conn, "deleting")
	})

	t.Run("a sender is paced by credit, and a stalled receiver holds up nobody", func(t *testing.T) {
		stalled := signIn(t, cluster, node, 100)
		stalled.AttachReceiver(0, "stalled")
		stalled.Credit(0, 0, 5000, false)
		peer := signIn(t, cluster, node, 100)
		limit := peer.AttachSender(0, target("stalled"))
		count, payload := 3*limit, data(strings.Repeat("x", 4000))
		for sent, settled := 0, 0; settled < count; {
			for ; sent < min(limit, count); sent++ {
				peer.Transfer(0, sent, nil, payload)
			}
			switch frame := peer.Read(); {
			case frame.Performative == wire.Flow && !frame.Fields[4].IsNull():
				if limit = frame.Int(5) + frame.Int(6); limit-settled > count/3 {
					t.Fatalf("credit reaches %d with %d settled", limit, settled)
				}
			case frame.Performative == wire.Disposition:
				if outcome, _ := frame.Fields[4].Composite(); outcome != wire.Accepted {
					t.Fatalf("got outcome 0x%x", outcome)
				}
				settled += frame.Int(2) - frame.Int(1) + 1
			}
		}
		lockOne(t, newSession(t, conn), "stalled")
	})

	t.Run("release is no delivery, and abandon is", func(t *testing.T) {
		ctx := harness.Context(t)
		send(t, newSession(t, conn), "release", text("first"), text("second"))
		expect := func(address string, deliveryCount uint32) (*amqp.Receiver, *amqp.Message) {
			receiver, message := lockOne(t, newSession(t, conn), address)
			if string(message.GetData()) != "first" || message.Header.DeliveryCount != deliveryCount {
				t.Fatalf("got %q with count %d, want count %d", message.GetData(), message.Header.DeliveryCount, deliveryCount)
			}
			return receiver, message
		}
		receiver, message := expect("release", 0)
		harness.Must(t, receiver.ReleaseMessage(ctx, message))
		receiver, message = expect("release", 0)
		harness.Must(t, receiver.ModifyMessage(ctx, message, nil))
		receiver, message = expect("release", 1)
		harness.Must(t, receiver.RejectMessage(ctx, message, nil))
		expect("release/$DeadLetterQueue", 1)
	})
}
