//go:build long

package protocol

import (
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

// This takes over 10 s, which is how long a client may stall.
func TestAnswersThatNobodyReadsMakeRoomForOthers(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{
		Nodes: 1, Flags: []string{"--memory-limit", "256MiB"},
		Entities: harness.Entities(`"Queues": [{"Name": "q"}, {"Name": "large", "Properties": {` + takesLarge + `}}]`),
	})
	node := cluster.Nodes[0]
	send(t, node.Session(), "q", &amqp.Message{Data: [][]byte{{1}}, ApplicationProperties: map[string]any{"large": strings.Repeat("x", 30_000)}})
	peek := amqptest.Encode(
		amqptest.Composite(wire.Properties, uint64(1)),
		amqptest.Described{Descriptor: wire.ApplicationProperties, Value: amqptest.Map{"operation", "com.microsoft:peek-message"}},
		amqptest.Described{Descriptor: wire.AMQPValue, Value: amqptest.Map{"from-sequence-number", int64(1), "message-count", int32(1)}},
	)
	var stalled []*amqptest.Peer
	for range 2 {
		send(t, node.Session(), "large", amqp.NewMessage(make([]byte, 20<<20)))
		peer := signIn(t, cluster, node, 1)
		peer.AttachReceiver(0, "large")
		peer.AttachReceiver(1, "q/$management")
		peer.AttachSender(2, target("q/$management"))
		// The message is more than the sockets hold, so the node's writes stop.
		peer.Credit(0, 0, 1, false)
		peer.Expect(wire.Transfer)
		stalled = append(stalled, peer)
	}
	for _, peer := range stalled {
		var requests []byte
		for id := range 200 {
			requests = append(requests, amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 2, id, []byte{}, 0, false, false), peek)...)
		}
		peer.Write(requests)
	}

	// It takes several requests to be sure that one came after the room had been used up.
	for range 50 {
		var page api.Messages
		harness.Must(t, node.Call(harness.Context(t), http.MethodGet, "messages?path=q", nil, &page))
		if len(page.Messages) != 1 {
			t.Fatalf("a peek gave %d messages", len(page.Messages))
		}
	}
	frame := stalled[0].Read()
	for frame.Performative != wire.Detach {
		frame = stalled[0].Read()
	}
	stalled[0].ExpectError(frame.Fields[2], "Other clients need their memory")
}
