package protocol

import (
	"fmt"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func TestDecimalsAndCharsAnywhereInAMessage(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("nested")})
	node, ctx := cluster.Nodes[0], harness.Context(t)
	price, letter, letters := encodedAs(t, dotnet24999), encodedAs(t, "73000000e9"), encodedAs(t, "e00a02730000006100000062")
	section := func(descriptor wire.Descriptor, content any) amqptest.Described {
		return amqptest.Described{Descriptor: descriptor, Value: content}
	}
	body := section(wire.AMQPValue, amqptest.Map{"order", []any{price, letters, "kept"}})
	sent := amqptest.Encode(
		section(wire.DeliveryAnnotations, amqptest.Map{amqptest.Symbol("x-hop"), letter}),
		section(wire.MessageAnnotations, amqptest.Map{amqptest.Symbol("x-price"), price}),
		section(wire.ApplicationProperties, amqptest.Map{"list", []any{letter, int32(7)}}),
		body,
		section(wire.Footer, amqptest.Map{amqptest.Symbol("x-end"), letter}))
	d := dialDotnet(t, cluster, node)
	sender := d.sender("nested")
	sender.send(nil, sent).expect(wire.Accepted)
	sender.send(nil, sent).expect(wire.Accepted)

	receiver, err := node.Client().NewReceiverForQueue("nested", &azservicebus.ReceiverOptions{ReceiveMode: azservicebus.ReceiveModeReceiveAndDelete})
	harness.Must(t, err)
	peeked, err := receiver.PeekMessages(ctx, 1, nil)
	harness.Must(t, err)
	for _, m := range append(peeked, harness.ReceiveOne(t, receiver)) {
		raw := m.RawAMQPMessage
		got := fmt.Sprintln(raw.DeliveryAnnotations["x-hop"], raw.MessageAnnotations["x-price"], raw.ApplicationProperties["list"], raw.Body.Value, raw.Footer["x-end"])
		if want := "é 249.99 [é 7] map[order:[249.99 [a b] kept]] é\n"; got != want {
			t.Errorf("Go gets %q, want %q", got, want)
		}
	}

	// What is stored has not changed, and a client that reads these types gets them as they were sent.
	got := amqptest.Section(d.receiver("nested").receive().Payload, wire.AMQPValue)
	if string(amqptest.Encode(got)) != string(amqptest.Encode(body.Value)) {
		t.Errorf(".NET gets the body %x", amqptest.Encode(got))
	}
}
