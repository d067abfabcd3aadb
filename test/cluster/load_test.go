package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

// strictClient never retries, so any error that a node returns reaches the test.
func strictClient(node *harness.Node) *azservicebus.Client {
	return node.ClientWith(node.ConnectionString(), &azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}})
}

func senderOn(t *testing.T, node *harness.Node, queue string) *azservicebus.Sender {
	sender, err := strictClient(node).NewSender(queue, nil)
	harness.Must(t, err)
	return sender
}

func receiverOn(t *testing.T, node *harness.Node, queue string) *azservicebus.Receiver {
	receiver, err := strictClient(node).NewReceiverForQueue(queue, nil)
	harness.Must(t, err)
	return receiver
}

func bodyOf(id string) string { return id + strings.Repeat(".", 1024) }

// ledger records what clients were told.
type ledger struct {
	t      *testing.T
	lastID atomic.Int64

	mutex        sync.Mutex
	acknowledged map[string]bool
	// attempted also holds the sends whose outcome is unknown.
	attempted map[string]bool
	received  map[string]int
}

func newLedger(t *testing.T) *ledger {
	return &ledger{t: t, acknowledged: map[string]bool{}, attempted: map[string]bool{}, received: map[string]int{}}
}

func (l *ledger) locked(action func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	action()
}

func (l *ledger) send(ctx context.Context, sender *azservicebus.Sender) error {
	id := fmt.Sprint("m", l.lastID.Add(1))
	l.locked(func() { l.attempted[id] = true })
	err := sender.SendMessage(ctx, &azservicebus.Message{MessageID: &id, Body: []byte(bodyOf(id))}, nil)
	if err == nil {
		l.locked(func() { l.acknowledged[id] = true })
	}
	return err
}

// sendFrom keeps several sends in flight through a node, until stop is set or one fails.
func (l *ledger) sendFrom(node *harness.Node, tasks *sync.WaitGroup, stop *atomic.Bool, failed func(error)) {
	sender, ctx := senderOn(l.t, node, "orders"), harness.Context(l.t)
	for range 8 {
		tasks.Go(func() {
			for !stop.Load() {
				if err := l.send(ctx, sender); err != nil {
					failed(err)
					return
				}
			}
		})
	}
}

// receiveFrom completes messages through a node until the returned function is called. Any error fails the test.
func (l *ledger) receiveFrom(node *harness.Node) (stop func()) {
	receiver, settling := receiverOn(l.t, node, "orders"), harness.Context(l.t)
	ctx, cancel := context.WithCancel(settling)
	var task sync.WaitGroup
	task.Go(func() {
		for ctx.Err() == nil {
			messages, err := receiver.ReceiveMessages(ctx, 32, nil)
			if err != nil && ctx.Err() == nil {
				l.t.Errorf("receiving from %s: %v", node.Name, err)
				return
			}
			var completions sync.WaitGroup
			for _, message := range messages {
				completions.Go(func() {
					if err := receiver.CompleteMessage(settling, message, nil); err != nil || string(message.Body) != bodyOf(message.MessageID) {
						l.t.Errorf("completing %s on %s, with %d bytes: %v", message.MessageID, node.Name, len(message.Body), err)
					}
					l.locked(func() { l.received[message.MessageID]++ })
				})
			}
			completions.Wait()
		}
	})
	stop = func() {
		cancel()
		task.Wait()
	}
	l.t.Cleanup(stop)
	return stop
}

// awaitMore waits until that many more sends have been acknowledged.
func (l *ledger) awaitMore(count int) {
	l.t.Helper()
	l.locked(func() { count += len(l.acknowledged) })
	harness.Eventually(l.t, "acknowledged sends", func() (err error) {
		l.locked(func() {
			if len(l.acknowledged) < count && !l.t.Failed() {
				err = fmt.Errorf("%d of %d", len(l.acknowledged), count)
			}
		})
		return err
	})
}

// settle waits until the queue is empty as a node sees it, and checks that each acknowledged message arrived once.
func (l *ledger) settle(node *harness.Node, stopReceivers ...func()) {
	l.t.Helper()
	peeker := receiverOn(l.t, node, "orders")
	harness.Eventually(l.t, "the queue to empty", func() error {
		left, err := peeker.PeekMessages(harness.Context(l.t), 1, &azservicebus.PeekMessagesOptions{FromSequenceNumber: new(int64(1))})
		if err == nil && len(left) > 0 && !l.t.Failed() {
			return errors.New("it still holds " + left[0].MessageID)
		}
		return err
	})
	for _, stop := range stopReceivers {
		stop()
	}
	for id := range l.acknowledged {
		if l.received[id] == 0 {
			l.t.Fatalf("%s was acknowledged and lost", id)
		}
	}
	for id, times := range l.received {
		if times != 1 || !l.attempted[id] {
			l.t.Fatalf("%s arrived %d times; sent: %t", id, times, l.attempted[id])
		}
	}
}
