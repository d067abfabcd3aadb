package protocol

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/broker"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func addressed(to any, body string) []byte {
	return append(amqptest.Encode(amqptest.Composite(wire.Properties, nil, nil, to)), data(body)...)
}

func TestAnonymousRelay(t *testing.T) {
	t.Parallel()
	many := make([]string, broker.MaxRelaySenders+1)
	for i := range many {
		many[i] = fmt.Sprint("many", i)
	}
	cluster, node := startNode(t, harness.Queues(append(slices.Clone(many), "a", "b", "deleted", "ordered", "allowed")...))
	conn, d := node.AMQP(), dialDotnet(t, cluster, node)
	relay := d.begin().tryAttach(false, nil, nil, source("", nil), amqptest.Composite(wire.Target), nil).attached()

	t.Log("a refusal is for its message alone")
	relay.send(nil, addressed("a", "1")).expect(wire.Accepted)
	relay.send(nil, addressed(nil, "lost")).expect(wire.Rejected, "needs a 'to'")
	relay.send(nil, addressed("missing", "lost")).expect(wire.Rejected, "amqp:not-found")
	relay.send(nil, addressed("a/$DeadLetterQueue", "lost")).expect(wire.Rejected)
	relay.send(nil, addressed("a", strings.Repeat("x", 2<<20))).expect(wire.Rejected, "message-size-exceeded")
	mixed := append(data(string(addressed("a", "lost"))), data(string(addressed("b", "lost")))...)
	relay.outcomeOf(relay.transfer(0x80013700, false, nil, mixed)).expect(wire.Rejected, "the same 'to'")
	relay.send(nil, addressed("deleted", "1")).expect(wire.Accepted)
	harness.Must(t, node.Call(harness.Context(t), http.MethodDelete, "entity?path=deleted", nil, nil))
	relay.send(nil, addressed("deleted", "lost")).expect(wire.Rejected, "amqp:not-found")

	t.Log("transactions")
	control := d.coordinator()
	for _, fail := range []bool{true, false} {
		transaction := control.declare()
		relay.send(transaction, addressed("a", "2")).expect(wire.Accepted)
		relay.send(transaction, addressed("amqps://localhost/b", "3")).expect(wire.Accepted)
		control.discharge(transaction, fail).expect(wire.Accepted)
	}
	expectBodies(t, conn, "a", "1", "2")
	expectBodies(t, conn, "b", "3")

	t.Log("order holds over more entities than the relay keeps")
	large := strings.Repeat("x", 900<<10)
	sent := []int{relay.transfer(0, false, nil, addressed("ordered", large))}
	for _, to := range slices.Concat(many, []string{"ordered"}) {
		sent = append(sent, relay.transfer(0, false, nil, addressed(to, "small")))
	}
	for _, id := range sent {
		relay.outcomeOf(id).expect(wire.Accepted)
	}
	expectBodies(t, conn, "ordered", large, "small")

	t.Log("each message needs the right on its own entity")
	limited := dialAnonymous(t, node)
	_, err := newSession(t, limited).NewSender(harness.Context(t), "", nil)
	expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "")
	putToken(t, limited, "allowed", token("allowed", cluster.Key, time.Now().Add(time.Hour)))
	sender, err := newSession(t, limited).NewSender(harness.Context(t), "", nil)
	harness.Must(t, err)
	sendTo := func(to string) error {
		return sender.Send(harness.Context(t), &amqp.Message{Properties: &amqp.MessageProperties{To: &to}, Data: [][]byte{[]byte("4")}}, nil)
	}
	expectCondition(t, sendTo("a"), amqp.ErrCondUnauthorizedAccess, "")
	expectCondition(t, sendTo("missing"), amqp.ErrCondUnauthorizedAccess, "")
	harness.Must(t, sendTo("allowed"))
	putToken(t, limited, "b", token("b", cluster.Key, time.Now().Add(2*time.Second)))
	harness.Eventually(t, "the token's end", func() error {
		if err := sendTo("b"); err == nil || !strings.Contains(err.Error(), string(amqp.ErrCondUnauthorizedAccess)) {
			return fmt.Errorf("the send gave %v", err)
		}
		return nil
	})
}
