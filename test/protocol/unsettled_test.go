package protocol

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

var deliveryFailed = amqptest.Composite(wire.Modified, true)

// signInAs is signIn for a client that names its product.
func signInAs(t *testing.T, cluster *harness.Cluster, node *harness.Node, product string) *amqptest.Peer {
	return signIn(t, cluster, node, 1000, nil, nil, nil, nil, nil, nil, nil, nil, amqptest.Map{symbol("product"), product})
}

func TestDefaultOutcome(t *testing.T) {
	t.Parallel()
	detach := func(peer *amqptest.Peer) { peer.Send(0, wire.Detach, 0, true) }
	end := func(peer *amqptest.Peer) { peer.Send(0, wire.End) }
	vanish := func(peer *amqptest.Peer) { _ = peer.Conn.Close() }
	cases := []struct {
		product string
		outcome amqptest.Described
		leave   func(*amqptest.Peer)
		// The message is then in this sub-queue, with so many deliveries.
		sub        string
		deliveries uint32
	}{
		{"", deliveryFailed, detach, "", 1},
		{"", deliveryFailed, end, "", 1},
		{"", deliveryFailed, vanish, "", 1},
		{"", deliveryFailed, func(peer *amqptest.Peer) { peer.Send(0, wire.Disposition, true, 0, nil, true) }, "", 1},
		{"", amqptest.Composite(wire.Modified), detach, "", 0},
		{"", amqptest.Composite(wire.Released), vanish, "", 0},
		{"", amqptest.Composite(wire.Rejected), detach, "/$DeadLetterQueue", 0},
		{"QpidJMS", deliveryFailed, detach, "", 0},
		{"QpidJMS", deliveryFailed, end, "", 0},
		{"QpidJMS", deliveryFailed, func(peer *amqptest.Peer) { peer.Send(0, wire.Close) }, "", 0},
		{"QpidJMS", deliveryFailed, vanish, "", 1},
	}
	queues := []string{`{"Name": "accepted"}`, `{"Name": "none"}`}
	for i := range cases {
		queues = append(queues, fmt.Sprintf(`{"Name": "q%d", "Properties": {"LockDuration": "PT5M"}}`, i))
	}
	cluster, node := startNode(t, harness.Entities(`"Queues": [`+strings.Join(queues, ",")+`]`))
	conn := node.AMQP()
	lock := func(product, queue string, outcome any) *amqptest.Peer {
		send(t, newSession(t, conn), queue, text("a"))
		peer := signInAs(t, cluster, node, product)
		peer.Send(0, wire.Attach, "link", 0, true, uint8(0), uint8(0), source(queue, map[int]any{sourceDefaultOutcome: outcome}), target(""))
		if _, answered := amqptest.Fields(peer.Expect(wire.Attach).Fields[5]); answered[sourceDefaultOutcome].IsNull() != (outcome == nil) {
			t.Fatalf("%s: the answer does not repeat the default outcome", queue)
		}
		peer.Credit(0, 0, 1, false)
		peer.Expect(wire.Transfer)
		return peer
	}
	for i, c := range cases {
		queue := fmt.Sprint("q", i)
		c.leave(lock(c.product, queue, c.outcome))
		if _, again := lockOne(t, newSession(t, conn), queue+c.sub); again.Header.DeliveryCount != c.deliveries {
			t.Errorf("%s: the message has %d deliveries, want %d", queue, again.Header.DeliveryCount, c.deliveries)
		}
	}

	peer := lock("", "accepted", accepted)
	detach(peer)
	peer.Expect(wire.Detach)
	expectBodies(t, conn, "accepted")

	t.Log("without a default outcome the lock outlives the link")
	peer = lock("", "none", nil)
	detach(peer)
	peer.Expect(wire.Detach)
	send(t, newSession(t, conn), "none", text("b"))
	if _, next := lockOne(t, newSession(t, conn), "none"); string(next.GetData()) != "b" {
		t.Errorf("got %q", next.GetData())
	}
}

func TestAMessageOverTheReceiversLimit(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [{"Name": "q", "Properties": {"MaxDeliveryCount": 2}}]`))
	ctx, conn, large := harness.Context(t), node.AMQP(), strings.Repeat("x", 40_000)
	for _, mode := range []amqp.SenderSettleMode{amqp.SenderSettleModeUnsettled, amqp.SenderSettleModeSettled} {
		send(t, newSession(t, conn), "q", text("a"), text("b"), text(large), text("c"))
		peer := signIn(t, cluster, node, 1000)
		for handle, bodies := range [][]string{{"a", "b"}, nil, {"c"}} {
			peer.Send(0, wire.Attach, "small", handle, true, uint8(mode), nil, source("q", nil), target(""), nil, nil, nil, uint64(30_000))
			peer.Expect(wire.Attach)
			peer.Credit(handle, 0, 10, false)
			for _, want := range bodies {
				if got := amqptest.Section(peer.Expect(wire.Transfer).Payload, wire.Data); string(got.Bytes()) != want {
					t.Fatalf("got %.20q, want %q", got.Bytes(), want)
				}
			}
			if handle < 2 {
				peer.ExpectError(peer.Expect(wire.Detach).Fields[2], "amqp:link:message-size-exceeded", "30000")
			}
		}
		peer.Send(0, wire.End)
		peer.Expect(wire.End)
		receiver, dead := lockOne(t, newSession(t, conn), "q/$DeadLetterQueue")
		if string(dead.GetData()) != large {
			t.Fatalf("the dead letter is %.20q", dead.GetData())
		}
		harness.Must(t, receiver.AcceptMessage(ctx, dead))
	}
}

// consumeAsJMS attaches link 0 with the capability that keeps locks, and with credit.
func consumeAsJMS(t *testing.T, cluster *harness.Cluster, node *harness.Node, address string, defaultOutcome any) *amqptest.Peer {
	peer := signInAs(t, cluster, node, "QpidJMS")
	attachAsked(peer, false, source(address, map[int]any{sourceDefaultOutcome: defaultOutcome, sourceCapabilities: symbol("queue")}))
	peer.Credit(0, 0, 10, false)
	return peer
}

func TestAConsumerThatKeepsCrashingDeadLettersOnlyItsOldestMessage(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [{"Name": "q", "Properties": {"MaxDeliveryCount": 2}}]`))
	conn := node.AMQP()
	send(t, newSession(t, conn), "q", text("poison"), text("a"), text("b"))
	for range 2 {
		peer := consumeAsJMS(t, cluster, node, "q", deliveryFailed)
		for range 3 {
			peer.Expect(wire.Transfer)
		}
		harness.Must(t, peer.Conn.Close())
		harness.Eventually(t, "the end of the locks", func() error {
			var q api.Entity
			if err := node.Call(harness.Context(t), http.MethodGet, "entity?path=q", nil, &q); err != nil || q.Counts.Locked > 0 {
				return fmt.Errorf("%+v, %w", q.Counts, err)
			}
			return nil
		})
	}
	expectBodies(t, conn, "q/$DeadLetterQueue", "poison")
	if _, next := lockOne(t, newSession(t, conn), "q"); next.Header.DeliveryCount != 1 {
		t.Errorf("a message that the application may have seen has %d deliveries", next.Header.DeliveryCount)
	}
}

func TestAKeptLockEndsOnceItsClientCanNoLongerSettle(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Queues("dead", "silent"))
	session := node.Session()
	for _, queue := range []string{"dead", "silent"} {
		send(t, session, queue, text("a"))
	}
	receiver, dead := lockOne(t, session, "dead")
	harness.Must(t, receiver.RejectMessage(harness.Context(t), dead, nil))
	for address, outcome := range map[string]any{
		"dead/$DeadLetterQueue": amqptest.Composite(wire.Rejected),
		"silent":                nil,
	} {
		t.Run(address, func(t *testing.T) {
			t.Parallel()
			peer := consumeAsJMS(t, cluster, node, address, nil)
			peer.Expect(wire.Transfer)
			peer.Send(0, wire.Disposition, true, 0, nil, true, outcome)
			peer.Expect(wire.Transfer)
		})
	}
}

// Qpid JMS gives a message that looks expired straight back, and never shows it to the application.
func TestADeadLetterNeverLooksExpiredToJMS(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Queues": [{"Name": "q", "Properties": {"DeadLetteringOnMessageExpiration": true}}]`))
	const life = 200 * time.Millisecond
	m, now := text("late"), time.Now()
	m.Header, m.Annotations = &amqp.MessageHeader{TTL: life}, amqp.Annotations{"x-opt-jms-msg-type": int8(3)}
	m.Properties = &amqp.MessageProperties{CreationTime: &now, AbsoluteExpiryTime: new(now.Add(life))}
	send(t, node.Session(), "q", m)
	var got amqp.Message
	harness.Must(t, got.UnmarshalBinary(consumeAsJMS(t, cluster, node, "q/$DeadLetterQueue", deliveryFailed).Expect(wire.Transfer).Payload))
	if got.Header.TTL != 0 || got.Properties.AbsoluteExpiryTime != nil || got.Properties.CreationTime.UnixMilli() != now.UnixMilli() {
		t.Errorf("the dead letter has the ttl %s, and the times %v and %v", got.Header.TTL, got.Properties.CreationTime, got.Properties.AbsoluteExpiryTime)
	}
}
