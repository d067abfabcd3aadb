package protocol

import (
	"encoding/hex"
	"path/filepath"
	"strings"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// These are as .NET encodes them.
const (
	dotnet24999   = "940c3c00000000000000000000000061a7"
	dotnetMinus05 = "948c3e0000000000000000000000000005"
)

func encodedAs(t *testing.T, digits string) wire.Value {
	raw, err := hex.DecodeString(digits)
	harness.Must(t, err)
	v, _, err := wire.Cut(raw)
	harness.Must(t, err)
	return v
}

func priced(t *testing.T, body, price string) []byte {
	return append(amqptest.Encode(amqptest.Described{Descriptor: wire.ApplicationProperties, Value: amqptest.Map{"price", encodedAs(t, price)}}), data(body)...)
}

func commandOutput(t *testing.T, node *harness.Node, arguments ...string) string {
	t.Helper()
	result := node.Run(arguments...)
	if result.Code != 0 {
		t.Fatalf("%q: %+v", arguments, result)
	}
	return result.Stdout
}

func TestDotnetValues(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 1, Unfinalized: true, Entities: harness.Entities(`"Queues": [{"Name": "typed"}], "Topics": [{"Name": "prices",
		"Subscriptions": [{"Name": "earlier"}, {"Name": "later"}, {"Name": "dear", "Rules": [{"Name": "r", "Properties": {"SqlFilter": {"SqlExpression": "price > 100"}}}]}]}]`)})
	node, values := cluster.Nodes[0], filepath.Join(harness.Root(t), "test", "sdk", "values")
	d := dialDotnet(t, cluster, node)
	onlyPrice := func(subscription string) {
		rules := d.management("prices/Subscriptions/" + subscription)
		rules.call(nil, nil, "remove-rule", amqptest.Map{"rule-name", "$Default"}, 200)
		rules.call(nil, nil, "add-rule", amqptest.Map{"rule-name", "r", "rule-description",
			amqptest.Map{"correlation-filter", amqptest.Map{"properties", amqptest.Map{"price", encodedAs(t, dotnet24999)}}}}, 200)
	}
	onlyPrice("earlier")
	cluster.Finalize()
	onlyPrice("later")

	prices := d.sender("prices")
	prices.send(nil, priced(t, "cheap", dotnetMinus05)).expect(wire.Accepted)
	prices.send(nil, priced(t, "dear", dotnet24999)).expect(wire.Accepted)
	for _, subscription := range []string{"earlier", "later", "dear"} {
		path := "prices/Subscriptions/" + subscription
		if shown := commandOutput(t, node, "peek", path); strings.Count(shown, "user.price") != 1 || !strings.Contains(shown, "user.price: 249.99\n") {
			t.Errorf("%s holds\n%s", subscription, shown)
		}
		expectBodies(t, node.AMQP(), path+"/$DeadLetterQueue")
	}

	// Every version of .NET's library reads the form of IEEE 754, within the range of its own types.
	commandOutput(t, node, "send", "typed", "--jsonl", filepath.Join(values, "message.json"))
	commandOutput(t, node, "send", "typed", "x", "--property", "huge:decimal=1E40", "--property", "tiny:decimal=1E-29", "--property", "wide:char=128512")
	typed := d.receiver("typed")
	for _, want := range []map[string]string{{
		"decimal": "9430380000000000000000000000003039", "dotnet-decimal": "94b03e0000000000000000000000000005", "decimal32": "7432800007",
		"long-decimal": "94303c00000000000000007048860ddf79", "char": "73000000e9", "timestamp": "83000000e8d4a5107b",
	}, {"huge": "a10431453430", "tiny": "a11f302e" + strings.Repeat("30", 28) + "31", "wide": "a104f09f9880"}} {
		properties := amqptest.Section(typed.receive().Payload, wire.ApplicationProperties)
		for name, digits := range want {
			if got := hex.EncodeToString(amqptest.Encode(properties.Get(name))); got != digits {
				t.Errorf("%s arrives as %s, want %s", name, got, digits)
			}
		}
	}

	// In a rule it throws on a described type, a symbol or a binary.
	commandOutput(t, node, "apply", filepath.Join(values, "entities.json"))
	_, listed := d.management("b-odd/Fault--Shop/Order--/Subscriptions/_odd$client$D-").call(nil, nil, "enumerate-rules", amqptest.Map{"skip", int32(0), "top", int32(100)}, 200)
	rules := listed.Get("rules").Items()
	_, description := amqptest.Fields(rules.Next().Get("rule-description"))
	_, correlation := amqptest.Fields(description[0])
	if correlation[8].Get("span").Text() != "PT1.2345678S" || correlation[8].Get("ulong").Type() != wire.Ulong {
		t.Errorf("the rule's values are %q", correlation[8].Bytes())
	}
	for entries := correlation[8].Items(); entries.More(); {
		if name, v := entries.Next(), entries.Next(); v.Type() == wire.Binary || v.Type() > wire.String {
			t.Errorf("%s is listed as a %s", name.Text(), v.Type())
		}
	}
}
