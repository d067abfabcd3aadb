package protocol

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// colored makes messages whose property color is the first letter of their body.
func colored(bodies ...string) (messages []*amqp.Message) {
	for _, body := range bodies {
		m := text(body)
		m.ApplicationProperties = map[string]any{"color": body[:1]}
		messages = append(messages, m)
	}
	return messages
}

func selecting(selector any) amqptest.Map {
	return amqptest.Map{symbol("jms-selector"), amqptest.Described{Descriptor: 0x468C00000004, Value: selector}}
}

// attachAsked attaches link 0, and returns the fields of the source in the answer.
func attachAsked(peer *amqptest.Peer, settled bool, asked amqptest.Described) []wire.Value {
	peer.T.Helper()
	peer.Send(0, wire.Attach, "link", 0, true, map[bool]uint8{true: 1}[settled], uint8(1), asked, target(""))
	answer := peer.Expect(wire.Attach).Fields[5]
	if answer.IsNull() {
		peer.T.Fatalf("the attach was refused: %s", amqptest.ErrorText(peer.Expect(wire.Detach).Fields[2]))
	}
	_, fields := amqptest.Fields(answer)
	return fields
}

// expectDrained drains link 0 with more credit than it needs, and compares the bodies that come before the answer.
func expectDrained(peer *amqptest.Peer, drainsBefore int, want ...string) {
	peer.T.Helper()
	const credit = 100
	peer.Credit(0, drainsBefore*credit, credit, true)
	var got []string
	for frame := peer.Read(); frame.Performative != wire.Flow; frame = peer.Read() {
		got = append(got, string(amqptest.Section(frame.Payload, wire.Data).Bytes()))
	}
	if !slices.Equal(got, want) {
		peer.T.Fatalf("the drain brought %q, want %q", got, want)
	}
}

func TestBrowsersAndSelectors(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [{"Name": "browsed"}, {"Name": "selected"}, {"Name": "sessions", "Properties": {"RequiresSession": true}}],
		"Topics": [{"Name": "t", "Subscriptions": [{"Name": "all"}, {"Name": "red", "Rules": [{"Name": "r", "Properties": {"SqlFilter": {"SqlExpression": "jms:color = 'r'"}}}]}]}]`))
	conn, ctx := node.AMQP(), harness.Context(t)
	session := newSession(t, conn)

	t.Run("a browser takes nothing, whatever outcome it gives", func(t *testing.T) {
		send(t, session, "browsed", colored("r1", "b1", "r2")...)
		send(t, session, "t", colored("r1", "b1", "r2")...)
		receiver, dead := lockOne(t, session, "t/Subscriptions/all")
		harness.Must(t, receiver.RejectMessage(ctx, dead, nil))
		for address, want := range map[string][]string{
			"browsed": {"r1", "b1", "r2"}, "t/Subscriptions/all": {"b1", "r2"}, "t/Subscriptions/red": {"r1", "r2"}, "t/Subscriptions/all/$DeadLetterQueue": {"r1"},
		} {
			for _, settled := range []bool{true, false} {
				peer := signIn(t, cluster, node, 1000)
				if answer := attachAsked(peer, settled, source(address, map[int]any{sourceMode: symbol("copy")})); !answer[sourceMode].Is("copy") {
					t.Errorf("the answer has the mode %q", answer[sourceMode].Text())
				}
				expectDrained(peer, 0, want...)
				expectDrained(peer, 1)
				if !settled {
					peer.Send(0, wire.Disposition, true, 0, 0, false, accepted)
					expectOutcome(peer, wire.Accepted)
				}
			}
			expectBodies(t, conn, address, want...)
		}
		peer := signIn(t, cluster, node, 1000)
		attachAsked(peer, true, source("browsed", map[int]any{sourceMode: symbol("copy"), sourceFilter: selecting("color <> 'r'")}))
		expectDrained(peer, 0, "b1")
	})

	t.Run("a selector is echoed, and leaves the rest", func(t *testing.T) {
		send(t, session, "selected", colored("r1", "b1", "g1", "r2", "b2", "g2")...)
		byName := wire.Encoder{}
		byName.DescribeByName("apache.org:selector-filter:string")
		byName.String("color = 'g'")
		named, _, _ := wire.Cut(byName.Buffer)
		for color, filters := range map[string]amqptest.Map{"r": selecting("color = 'r'"), "g": {symbol("mine"), named}} {
			peer := signIn(t, cluster, node, 1000)
			answer := attachAsked(peer, true, source("selected", map[int]any{sourceFilter: filters}))
			if !bytes.Equal(amqptest.Encode(answer[sourceFilter]), amqptest.Encode(filters)) {
				t.Errorf("the answer has the filters %x", amqptest.Encode(answer[sourceFilter]))
			}
			expectDrained(peer, 0, color+"1", color+"2")
		}
		expectBodies(t, conn, "selected", "b1", "b2")
	})

	t.Run("what cannot work is refused", func(t *testing.T) {
		peer := signIn(t, cluster, node, 1000)
		ofSession := amqptest.Map{symbol("com.microsoft:session-filter"), "s"}
		for handle, refused := range []struct {
			address, mode, cause string
			filters              amqptest.Map
		}{
			{"selected", "move", "column=8", selecting("color = ")},
			{"selected", "copy", "column=8", selecting("color = ")},
			{"selected", "move", "must be a string", selecting(7)},
			{"selected", "move", "only one selector", append(selecting("a"), symbol("second"), selecting("b")[1])},
			{"sessions", "move", "cannot have a selector", append(selecting("a"), ofSession...)},
			{"sessions", "copy", "JMSXGroupID", ofSession},
			{"t", "copy", "one of its subscriptions", nil},
			{"missing", "copy", "amqp:not-found", nil},
		} {
			asked := source(refused.address, map[int]any{sourceMode: symbol(refused.mode), sourceFilter: refused.filters})
			peer.Send(0, wire.Attach, fmt.Sprint(handle), handle, true, uint8(1), nil, asked, target(""))
			expectRefusal(peer, refused.cause)
		}
	})

	t.Run("a rule keeps its dialect when an SDK writes it back", func(t *testing.T) {
		manager := node.Admin()
		rule, err := manager.GetRule(ctx, "t", "red", "r", nil)
		harness.Must(t, err)
		updated, err := manager.UpdateRule(ctx, "t", "red", rule.RuleProperties)
		harness.Must(t, err)
		if expression := updated.Filter.(*admin.SQLFilter).Expression; expression != "jms:color = 'r'" {
			t.Errorf("the rule has become %q", expression)
		}
		sender, err := node.Client().NewSender("t", nil)
		harness.Must(t, err)
		// Service Bus's SQL would take the first, and dead-letter the second.
		for _, properties := range []map[string]any{{"COLOR": "r"}, {"color": 1}} {
			harness.Must(t, sender.SendMessage(ctx, &sb.Message{ApplicationProperties: properties}, nil))
		}
		expectBodies(t, conn, "t/Subscriptions/red", "r1", "r2")
		expectBodies(t, conn, "t/Subscriptions/red/$DeadLetterQueue")
	})
}

func TestSelectorsOnEveryNodeShareAQueueThroughALeaderChange(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 3, Entities: harness.Queues("q")})
	ctx, followers := harness.Context(t), cluster.Followers()
	receivers := map[string]*amqp.Receiver{}
	for i, color := range []string{"r", "g"} {
		options := &amqp.ReceiverOptions{Credit: 10, Filters: []amqp.LinkFilter{amqp.NewSelectorFilter("color = '" + color + "'")}}
		receiver, err := followers[i].Session().NewReceiver(ctx, "q", options)
		harness.Must(t, err)
		receivers[color] = receiver
	}
	const rounds = 30
	for round := range rounds {
		send(t, followers[round%2].Session(), "q", colored(fmt.Sprint("r", round), fmt.Sprint("b", round), fmt.Sprint("g", round))...)
		if round == rounds/2 {
			cluster.Leader().Kill()
		}
	}
	for color, receiver := range receivers {
		for round := range rounds {
			m, err := receiver.Receive(ctx, nil)
			harness.Must(t, err)
			if body := string(m.GetData()); body != fmt.Sprint(color, round) || m.Header.DeliveryCount != 0 {
				t.Fatalf("message %d of %s is %s, after %d deliveries", round, color, body, m.Header.DeliveryCount)
			}
			harness.Must(t, receiver.AcceptMessage(ctx, m))
		}
	}
	peer := signIn(t, cluster, followers[0], 1000)
	peer.AttachReceiver(0, "q")
	var left strings.Builder
	for round := range rounds {
		fmt.Fprint(&left, " b", round)
	}
	expectDrained(peer, 0, strings.Fields(left.String())...)
}
