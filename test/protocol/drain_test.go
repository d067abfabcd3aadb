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

const batchType = "application/vnd.microsoft.servicebus.json"

func sendBatch(t *testing.T, node *harness.Node, queue string, count int, properties string) {
	t.Helper()
	batch := "[" + strings.Repeat(`,{"BrokerProperties":{`+properties+`}}`, count)[1:] + "]"
	if status, body := request(t, node, http.MethodPost, "/"+queue+"/messages", batchType, batch); status != http.StatusCreated {
		t.Fatalf("status %d: %s", status, body)
	}
}

// drain gives link 0 credit and drains it at once. It returns the number of messages that came before the answer.
func drain(peer *amqptest.Peer, deliveryCount, credit int) (messages int) {
	peer.Credit(0, deliveryCount, credit, true)
	for frame := peer.Read(); frame.Performative != wire.Flow; frame = peer.Read() {
		if frame.Performative != wire.Transfer {
			peer.T.Fatalf("a drain was answered with performative 0x%x", frame.Performative)
		}
		messages++
	}
	return messages
}

func TestAReceiveNeverSaysEmptyBecauseCommitsAreSlow(t *testing.T) {
	t.Parallel()
	cluster := harness.StartApart(t, 80*time.Millisecond, harness.Entities(`"Queues": [{"Name": "drained"}, {"Name": "deleting"}, {"Name": "js"}, {"Name": "js-deleting"}, {"Name": "http"},
		{"Name": "js-closing"}, {"Name": "sessions", "Properties": {"RequiresSession": true}}]`))
	leader, node := cluster.Leader(), cluster.Followers()[0]
	run := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}

	run("a drain", func(t *testing.T) {
		peer := signIn(t, cluster, node, 1000)
		peer.AttachReceiver(0, "drained")
		sendBatch(t, leader, "drained", 50, "")
		if first, second := drain(peer, 0, 10), drain(peer, 10, 100); first != 10 || second != 40 {
			t.Errorf("two drains brought %d and %d messages", first, second)
		}
	})

	run("a drain of receive-and-delete, beyond the window of grants", func(t *testing.T) {
		peer := signIn(t, cluster, node, 1000)
		attachDeleting(peer, 0, "deleting")
		sendBatch(t, leader, "deleting", 1100, "")
		if got := drain(peer, 0, 5000); got != 1100 {
			t.Errorf("a drain brought %d messages", got)
		}
	})

	javaScript := func(t *testing.T) *amqptest.Peer {
		return signIn(t, cluster, node, 1000, nil, nil, nil, nil, nil, nil, nil, nil, amqptest.Map{amqptest.Symbol("product"), "MSJSClient"})
	}

	run("JavaScript's drains delete nothing that they have no time to deliver", func(t *testing.T) {
		peer := javaScript(t)
		attachDeleting(peer, 0, "js-deleting")
		sendBatch(t, leader, "js-deleting", 5, "")
		got := 0
		for i := range 5 {
			got += drain(peer, 10*i, 10)
		}
		var left api.Messages
		harness.Must(t, node.Call(harness.Context(t), http.MethodGet, "messages?path=js-deleting", nil, &left))
		if got+len(left.Messages) != 5 {
			t.Errorf("%d messages came, and %d are left", got, len(left.Messages))
		}
	})

	run("JavaScript gets what was being removed when it closed its link in a drain", func(t *testing.T) {
		peer := javaScript(t)
		attachDeleting(peer, 0, "js-closing")
		sendBatch(t, leader, "js-closing", 5, "")
		// Metrics come from the node's own state, without the wait for a commit.
		awaitReady := func(want float64) {
			harness.Eventually(t, fmt.Sprint(want, " ready messages"), func() error {
				if ready := node.Metric(`raftbus_entity_messages{entity="js-closing",state="ready"}`); ready != want {
					return fmt.Errorf("%v are ready", ready)
				}
				return nil
			})
		}
		awaitReady(5)
		peer.Credit(0, 0, 10, false)
		awaitReady(0)
		peer.Credit(0, 0, 10, true)
		peer.Send(0, wire.Detach, 0, true)
		got := 0
		for frame := peer.Read(); frame.Performative != wire.Detach; frame = peer.Read() {
			if frame.Performative == wire.Transfer {
				got++
			}
		}
		var left api.Messages
		harness.Must(t, node.Call(harness.Context(t), http.MethodGet, "messages?path=js-closing", nil, &left))
		if got+len(left.Messages) != 5 {
			t.Errorf("%d messages came, and %d are left", got, len(left.Messages))
		}
		attachDeleting(peer, 0, "js-closing")
	})

	run("JavaScript gets with its next credit what was too late for its drain", func(t *testing.T) {
		peer := javaScript(t)
		peer.AttachReceiver(0, "js")
		sendBatch(t, leader, "js", 5, "")
		if early := drain(peer, 0, 10); early != 0 {
			t.Fatalf("the drain waited for a commit, and brought %d messages", early)
		}
		got, deliveryCount := 0, 10
		harness.Eventually(t, "the messages", func() error {
			got += drain(peer, deliveryCount, 10)
			deliveryCount += 10
			if got != 5 {
				return fmt.Errorf("%d have come", got)
			}
			return nil
		})
	})

	run("HTTP and JSON", func(t *testing.T) {
		sendBatch(t, leader, "http", 3, "")
		if status, _ := request(t, node, http.MethodPost, "/http/messages/head?timeout=0", "", ""); status != http.StatusCreated {
			t.Errorf("status %d", status)
		}
		var received api.Received
		harness.Must(t, node.Call(harness.Context(t), http.MethodPost, "receive?path=http", api.Receive{Most: 10}, &received))
		if len(received.Messages) != 2 {
			t.Errorf("%d messages were received", len(received.Messages))
		}
	})

	run("the next available session", func(t *testing.T) {
		sendBatch(t, leader, "sessions", 1, `"SessionId": "a"`)
		_, err := node.Session().NewReceiver(harness.Context(t), "sessions", &amqp.ReceiverOptions{
			Filters: []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, nil)}, Properties: map[string]any{"com.microsoft:timeout": uint32(1)},
		})
		harness.Must(t, err)
	})
}

func TestAReceiveFindsTheMessageBehindExpiredOnes(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, harness.Queues("q"))
	const batches, lifetime = 8, 2 * time.Second
	for range batches {
		sendBatch(t, node, "q", 12_000, fmt.Sprintf(`"TimeToLive":%v`, lifetime.Seconds()))
	}
	expired := time.After(lifetime)
	sendBatch(t, node, "q", 1, `"MessageId": "live"`)
	// A frozen node removes nothing, so all are still there when it goes on.
	node.Pause()
	<-expired
	node.Resume()
	var received api.Received
	harness.Must(t, node.Call(harness.Context(t), http.MethodPost, "receive?path=q", api.Receive{Most: 1}, &received))
	if len(received.Messages) != 1 || received.Messages[0].MessageID.Text != "live" {
		t.Errorf("the receive gave %+v", received.Messages)
	}
}
