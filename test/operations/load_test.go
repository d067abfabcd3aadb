package operations

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

// Duplicate detection makes a repeated send harmless, so any second copy is the cluster's doing.
var entities = harness.Entities(`"Queues": [
	{"Name": "orders", "Properties": {"LockDuration": "PT5S", "MaxDeliveryCount": 100, "RequiresDuplicateDetection": true, "DuplicateDetectionHistoryTimeWindow": "PT5M"}},
	{"Name": "kept", "Properties": {"LockDuration": "PT5M"}}
], "Topics": [{"Name": "events", "Subscriptions": [{"Name": "audit"}]}]`)

// load is SDK clients that keep sending and receiving on "orders", as if behind a load balancer.
type load struct {
	t                  *testing.T
	senders, receivers sync.WaitGroup
	stopSending        atomic.Bool
	stopReceiving      context.CancelFunc
	turn, lastID       atomic.Int64

	mutex        sync.Mutex
	acknowledged []string
	received     map[string]bool
	completed    map[string]bool
	lastAck      time.Time
	longestPause time.Duration
}

// startLoad spreads clients over the nodes that the cluster has by now, whether they are started or not.
func startLoad(t *testing.T, c *harness.Cluster) *load {
	l := &load{t: t, received: map[string]bool{}, completed: map[string]bool{}}
	ctx, cancel := context.WithCancel(t.Context())
	l.stopReceiving = cancel
	addresses := c.Addrs()
	for range 3 {
		client := c.Nodes[0].ClientWith(c.Nodes[0].ConnectionString(), &azservicebus.ClientOptions{
			RetryOptions: azservicebus.RetryOptions{MaxRetries: 300, RetryDelay: 20 * time.Millisecond, MaxRetryDelay: 200 * time.Millisecond},
			NewWebSocketConn: func(ctx context.Context, _ azservicebus.NewWebSocketConnArgs) (net.Conn, error) {
				return l.dialHealthy(ctx, addresses)
			},
		})
		sender, err := client.NewSender("orders", nil)
		harness.Must(t, err)
		receiver, err := client.NewReceiverForQueue("orders", nil)
		harness.Must(t, err)
		l.senders.Go(func() { l.send(ctx, sender) })
		l.receivers.Go(func() { l.receive(ctx, receiver) })
	}
	t.Cleanup(func() { l.senders.Wait(); l.receivers.Wait() })
	l.awaitProgress()
	l.locked(func() { l.longestPause = 0 })
	return l
}

func (l *load) dialHealthy(ctx context.Context, addresses []string) (net.Conn, error) {
	for ctx.Err() == nil {
		address := addresses[int(l.turn.Add(1))%len(addresses)]
		if status, _, _ := harness.Get("http://" + address + "/health"); status == http.StatusOK {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil, ctx.Err()
}

func (l *load) locked(action func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	action()
}

func (l *load) send(ctx context.Context, sender *azservicebus.Sender) {
	// The pace leaves processor time to the nodes of other tests.
	for ; !l.stopSending.Load(); time.Sleep(10 * time.Millisecond) {
		id := fmt.Sprint("m", l.lastID.Add(1))
		if err := sender.SendMessage(ctx, &azservicebus.Message{MessageID: &id, Body: []byte(id)}, nil); err != nil {
			if ctx.Err() == nil {
				l.t.Errorf("the SDK did not recover from: %v", err)
			}
			return
		}
		l.locked(func() {
			if !l.lastAck.IsZero() {
				l.longestPause = max(l.longestPause, time.Since(l.lastAck))
			}
			l.acknowledged, l.lastAck = append(l.acknowledged, id), time.Now()
		})
	}
}

func (l *load) receive(ctx context.Context, receiver *azservicebus.Receiver) {
	for {
		messages, err := receiver.ReceiveMessages(ctx, 8, nil)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			l.t.Errorf("the SDK did not recover from: %v", err)
			return
		}
		for _, message := range messages {
			// A lock may run out on a loaded machine. The message then comes again.
			id, err := message.MessageID, receiver.CompleteMessage(ctx, message, nil)
			l.locked(func() {
				if string(message.Body) != id || err == nil && l.completed[id] {
					l.t.Errorf("%s has the body %q, or was completed twice", id, message.Body)
				}
				l.received[id], l.completed[id] = true, l.completed[id] || err == nil
			})
		}
	}
}

// awaitProgress waits for more sends and more deliveries.
func (l *load) awaitProgress() {
	l.t.Helper()
	var sent, received int
	l.locked(func() { sent, received = len(l.acknowledged)+20, len(l.received)+20 })
	harness.Eventually(l.t, "traffic", func() (err error) {
		l.locked(func() {
			if (len(l.acknowledged) < sent || len(l.received) < received) && !l.t.Failed() {
				err = fmt.Errorf("%d of %d sent, %d of %d received", len(l.acknowledged), sent, len(l.received), received)
			}
		})
		return err
	})
}

// finish checks that every acknowledged message arrives.
func (l *load) finish() {
	l.t.Helper()
	l.awaitProgress()
	l.stopSending.Store(true)
	l.senders.Wait()
	harness.Eventually(l.t, "every message", func() (err error) {
		l.locked(func() {
			for _, id := range l.acknowledged {
				if !l.received[id] && !l.t.Failed() {
					err = errors.New(id + " was acknowledged and has not arrived")
				}
			}
		})
		return err
	})
	l.stopReceiving()
	l.receivers.Wait()
	l.t.Logf("%d messages; the longest pause between two acknowledgements was %s", len(l.acknowledged), l.longestPause.Round(time.Millisecond))
}

// expect checks a command's exit status, and that it printed each text.
func expect(t *testing.T, result harness.Result, code int, texts ...string) harness.Result {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit status %d, got %+v", code, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			t.Fatalf("want %q in %+v", text, result)
		}
	}
	return result
}

// awaitVoters waits until a node sees that many members, all of them healthy voters.
func awaitVoters(t *testing.T, node *harness.Node, count int) (status api.Status) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " healthy voters"), func() (err error) {
		status, err = node.Status()
		healthy := 0
		for _, member := range status.Nodes {
			if member.Healthy && member.Voter {
				healthy++
			}
		}
		if err == nil && (healthy != count || len(status.Nodes) != count || status.Leader == "") {
			err = fmt.Errorf("%+v", status)
		}
		return err
	})
	return status
}

// roll restarts each node in turn, after change has adjusted it.
func roll(l *load, nodes []*harness.Node, change func(*harness.Node)) {
	for _, node := range nodes {
		node.Stop()
		change(node)
		node.Start()
		node.WaitHealthy()
		l.awaitProgress()
	}
}

func sendTo(t *testing.T, node *harness.Node, entity string, messages ...*azservicebus.Message) {
	t.Helper()
	sender, err := node.Client().NewSender(entity, nil)
	harness.Must(t, err)
	for _, message := range messages {
		harness.Must(t, sender.SendMessage(harness.Context(t), message, nil))
	}
}

func text(body string) *azservicebus.Message { return &azservicebus.Message{Body: []byte(body)} }

func receiverOn(t *testing.T, node *harness.Node, queue string) *azservicebus.Receiver {
	t.Helper()
	receiver, err := node.Client().NewReceiverForQueue(queue, nil)
	harness.Must(t, err)
	return receiver
}

// line is a message as `peek --jsonl` and `export` write it.
type line struct {
	Entity, State, Body string
	SequenceNumber      int64
}

func parseLines(t *testing.T, output string) (lines []line) {
	t.Helper()
	for encoded := range strings.Lines(output) {
		lines = append(lines, line{})
		harness.Must(t, json.Unmarshal([]byte(encoded), &lines[len(lines)-1]))
	}
	return lines
}

// peek gives the start of each body in a queue, joined by spaces, and the last sequence number.
func peek(t *testing.T, node *harness.Node, queue string) (bodies string, last int64) {
	t.Helper()
	messages, err := receiverOn(t, node, queue).PeekMessages(harness.Context(t), 100, nil)
	harness.Must(t, err)
	for _, message := range messages {
		bodies, last = fmt.Sprintf("%s %.12s", bodies, message.Body), *message.SequenceNumber
	}
	return strings.TrimSpace(bodies), last
}
