package main

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

func TestExampleCompletesWhatItSent(t *testing.T) {
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("orders")}).Nodes[0]
	t.Setenv("RAFTBUS_CONNECTION_STRING", node.ConnectionString())
	harness.Must(t, run())

	// Only an empty queue that has used one sequence number gives the next message number 2.
	ctx, client := harness.Context(t), node.Client()
	sender, err := client.NewSender("orders", nil)
	harness.Must(t, err)
	harness.Must(t, sender.SendMessage(ctx, &azservicebus.Message{Body: []byte("next")}, nil))
	receiver, err := client.NewReceiverForQueue("orders", nil)
	harness.Must(t, err)
	left, err := receiver.PeekMessages(ctx, 10, nil)
	harness.Must(t, err)
	if len(left) != 1 || *left[0].SequenceNumber != 2 {
		t.Fatalf("the queue holds %d messages; want only number 2", len(left))
	}
}
