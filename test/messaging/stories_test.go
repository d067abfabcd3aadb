package messaging

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

func TestAHandlerThatNeverSettles(t *testing.T) {
	b := start(t, harness.Options{})
	q := b.queue(queueSettings{LockDuration: shortLock})
	names := []string{"a", "b", "c"}
	b.must(b.sendBatch(q, text("a"), text("b"), text("c")))
	counts := map[string][]uint32{}
	for _, m := range b.take(b.receiver(q), 10*len(names)) {
		counts[string(m.Body)] = append(counts[string(m.Body)], m.DeliveryCount)
	}
	for i, m := range b.willHold(deadLetters(q), names...) {
		equal(b, "deliveries of "+names[i], counts[names[i]], []uint32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10})
		is(b, "reason", m.DeadLetterReason, "MaxDeliveryCountExceeded")
		is(b, "description", m.DeadLetterErrorDescription, "Message could not be consumed after 10 delivery attempts.")
	}
	b.holds(q)
}

func TestNotificationsAndClaims(t *testing.T) {
	b := start(t, harness.Options{})
	b.run("three subscriptions get their notifications", notifications)
	b.failover(claims)
}

func notifications(b *bus) {
	topic := b.topic(topicSettings{})
	audit := b.subscription(topic, subscriptionSettings{})
	email := b.subscription(topic, subscriptionSettings{}, admin.CreateRuleOptions{Filter: &admin.CorrelationFilter{ApplicationProperties: map[string]any{"channel": "email"}}})
	pager := b.subscription(topic, subscriptionSettings{}, where("priority >= 3 OR channel = 'sms'"))
	want, senders := map[string][]string{}, []*sb.Sender{b.sender(topic), b.sender(topic), b.sender(topic)}
	for i := range 120 {
		body, channel, priority := strconv.Itoa(i), []string{"email", "sms", "push", "post"}[i%4], i%5
		b.must(senders[i%3].SendMessage(b.ctx, with(body, map[string]any{"channel": channel, "priority": priority}), nil))
		for path, matches := range map[string]bool{audit: true, email: channel == "email", pager: priority >= 3 || channel == "sms"} {
			if matches {
				want[path] = append(want[path], body)
			}
		}
	}
	for path, bodies := range want {
		receiver, err := b.client().NewReceiverForSubscription(topic, subscriptionName(path), nil)
		b.must(err)
		for _, m := range b.expect(receiver, bodies...) {
			b.must(receiver.CompleteMessage(b.ctx, m, nil))
		}
		b.holds(path)
	}
}

const claimCount, stepsPerClaim = 24, 10

// ledger is the application's own record of each claim's progress.
type ledger struct {
	mu       sync.Mutex
	nextStep map[string]int
	handled  int
	// halfway and finished are closed when that many steps have been handled.
	halfway, finished chan struct{}
}

func (l *ledger) handle(m *sb.ReceivedMessage, mayRepeat bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	claim, step := *m.SessionID, int(m.ApplicationProperties["step"].(int64))
	// A consumer may die between a step and its settlement. The claim's next holder then starts with that step.
	if mayRepeat && step == l.nextStep[claim]-1 {
		return nil
	}
	if step != l.nextStep[claim] {
		return fmt.Errorf("%w: %s got step %d in place of %d", errOutOfOrder, claim, step, l.nextStep[claim])
	}
	l.nextStep[claim]++
	switch l.handled++; l.handled {
	case claimCount * stepsPerClaim / 2:
		close(l.halfway)
	case claimCount * stepsPerClaim:
		close(l.finished)
	}
	return nil
}

var errOutOfOrder = errors.New("out of order")

// consume takes one claim after another. It gives each up after a few steps, so that claims move between nodes.
func (l *ledger) consume(ctx context.Context, client *sb.Client, queue string) error {
	for {
		session, err := client.AcceptNextSessionForQueue(ctx, queue, nil)
		if err != nil {
			return err
		}
		for turn, last := 0, false; turn < 4 && !last; turn++ {
			messages, err := session.ReceiveMessages(ctx, 1, nil)
			if len(messages) == 0 {
				return errors.Join(errors.New("received nothing"), err)
			}
			if err := l.handle(messages[0], turn == 0); err != nil {
				return err
			}
			if err := session.CompleteMessage(ctx, messages[0], nil); err != nil {
				return err
			}
			last = messages[0].ApplicationProperties["step"] == int64(stepsPerClaim-1)
		}
		if err := session.Close(ctx); err != nil {
			return err
		}
	}
}

// claims has eight consumers, two of which die with the leader.
func claims(b *bus, leader *harness.Node) {
	q := b.queue(withSessions)
	var steps []*sb.Message
	for i := range claimCount * stepsPerClaim {
		m := with("step", map[string]any{"step": i / claimCount})
		m.SessionID = new(fmt.Sprint("claim-", i%claimCount))
		steps = append(steps, m)
	}
	b.must(b.sendBatch(q, steps...))

	l := &ledger{nextStep: map[string]int{}, halfway: make(chan struct{}), finished: make(chan struct{})}
	ctx, stop := context.WithCancelCause(b.ctx)
	doomed, die := context.WithCancel(ctx)
	var consumers sync.WaitGroup
	defer consumers.Wait()
	defer stop(nil)
	defer die()
	for range 6 {
		client := b.client()
		consumers.Go(func() { stop(l.consume(ctx, client, q)) })
	}
	for range 2 {
		client := b.on(leader).client()
		consumers.Go(func() {
			if err := l.consume(doomed, client, q); errors.Is(err, errOutOfOrder) {
				stop(err)
			}
		})
	}
	await := func(progress chan struct{}) {
		select {
		case <-progress:
		case <-ctx.Done():
			b.Fatal(context.Cause(ctx))
		}
	}
	await(l.halfway)
	leader.Kill()
	die()
	await(l.finished)
	harness.Eventually(b.T, "the last settlements", func() error {
		b.must(context.Cause(ctx))
		if left := b.counts(q).TotalMessageCount; left > 0 {
			return fmt.Errorf("%d steps are left", left)
		}
		return nil
	})
}
