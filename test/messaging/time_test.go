package messaging

import (
	"errors"
	"fmt"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

var detectingDuplicates = queueSettings{RequiresDuplicateDetection: yes}

func TestTime(t *testing.T) {
	b := start(t, harness.Options{})
	b.together(cases{
		"scheduling":                   scheduling,
		"cancelling":                   cancelling,
		"scheduling on a topic":        schedulingOnTopic,
		"time to live":                 timeToLive,
		"time to live on a topic":      timeToLiveOnTopic,
		"a lock outlasts time to live": lockOutlastsTimeToLive,
		"auto-delete on idle":          autoDelete,
		"duplicates":                   duplicates,
		"the duplicate window":         duplicateWindow,
		"deferral":                     deferral,
		"peek in every state":          peekEveryState,
		"retry backoff":                retryBackoff,
		"raftbus-retry-after":          retryAfterOneAbandon,
	})
	b.failover(func(b *bus, leader *harness.Node) {
		once, parked, timed := b.queue(detectingDuplicates), b.queue(queueSettings{}), b.queue(queueSettings{LockDuration: longLock})
		expiring, idle := b.queue(queueSettings{DeadLetteringOnMessageExpiration: yes}), b.queue(queueSettings{})
		b.on(leader).send(once, withID("id", "first"))
		b.send(parked, text("deferred"))
		receiver := b.receiver(parked)
		deferred := b.one(receiver, "deferred")
		b.must(receiver.DeferMessage(b.ctx, deferred, nil))
		far := b.schedule(parked, time.Now().Add(time.Hour), text("cancelled"))
		b.send(timed, text("retried"))
		receiver = b.receiver(timed)
		held := b.one(receiver, "retried")

		const wait = 3 * time.Second
		due := time.Now().Add(wait)
		b.command("queue", "update", idle, "--auto-delete-on-idle", wait.String())
		b.must(receiver.AbandonMessage(b.ctx, held, retryAfter(wait.Seconds())))
		b.on(leader).schedule(parked, due, text("scheduled"))
		b.send(expiring, living(wait, "expired"))
		leader.Kill()

		b.send(once, withID("id", "repeat"))
		b.holds(once, "first")
		b.must(b.sender(parked).CancelScheduledMessages(b.ctx, far, nil))
		equal(b, "delivery count", b.one(receiver, "retried").DeliveryCount, 2)
		b.notBefore("retried", time.Now(), due)
		receiver = b.receiver(parked)
		b.notBefore("activated", *b.one(receiver, "scheduled").EnqueuedTime, due)
		b.must(receiver.CompleteMessage(b.ctx, b.deferred(receiver, deferred), nil))
		b.holds(parked, "scheduled")
		b.willHold(deadLetters(expiring), "expired")
		b.willBeDeleted(idle)
	})
}

func living(life time.Duration, body string) *sb.Message {
	return &sb.Message{Body: []byte(body), TimeToLive: &life}
}

func retryAfter(seconds any) *sb.AbandonMessageOptions {
	return &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"raftbus-retry-after": seconds}}
}

func (b *bus) exists(queue string) bool {
	b.Helper()
	found, err := b.admin().GetQueue(b.ctx, queue, nil)
	b.must(err)
	return found != nil
}

func (b *bus) willBeDeleted(queue string) {
	b.Helper()
	harness.Eventually(b.T, queue+" to be deleted", func() error {
		if b.exists(queue) {
			return errors.New("it exists")
		}
		return nil
	})
}

func scheduling(b *bus) {
	q := b.queue(queueSettings{})
	due := time.Now().Add(time.Second).Truncate(time.Millisecond)
	b.schedule(q, due, text("by the operation"))
	b.send(q, &sb.Message{Body: []byte("by a send"), ScheduledEnqueueTime: &due})
	for _, m := range b.expect(b.receiver(q), "by the operation", "by a send") {
		b.notBefore("delivered", time.Now(), due)
		b.notBefore("enqueued", *m.EnqueuedTime, due)
		equal(b, "scheduled time", m.ScheduledEnqueueTime.UnixMilli(), due.UnixMilli())
	}
	b.schedule(q, time.Now().Add(-time.Hour), text("overdue"))
	equal(b, "state", b.one(b.receiver(q), "overdue").State, sb.MessageStateActive)
}

func cancelling(b *bus) {
	q := b.queue(queueSettings{})
	numbers := b.schedule(q, time.Now().Add(time.Hour), text("a"), text("b"))
	equal(b, "sequence numbers", numbers, []int64{1, 2})
	b.refused(b.sender(q).CancelScheduledMessages(b.ctx, []int64{2, 99}, nil), "400")
	for range 2 {
		b.must(b.sender(q).CancelScheduledMessages(b.ctx, numbers[:1], nil))
	}
	b.holds(q, "b")
}

func schedulingOnTopic(b *bus) {
	topic := b.topic(topicSettings{})
	path := b.subscription(topic, subscriptionSettings{})
	b.schedule(topic, time.Now().Add(time.Hour), text("far"))
	b.schedule(topic, time.Now().Add(time.Second), text("near"))
	b.one(b.receiver(path), "near")
	b.holds(path, "near")
	counts, err := b.admin().GetTopicRuntimeProperties(b.ctx, topic, nil)
	b.must(err)
	equal(b, "scheduled in the topic", counts.ScheduledMessageCount, 1)
}

func timeToLive(b *bus) {
	dropping := b.queue(queueSettings{})
	keeping := b.queue(queueSettings{DefaultMessageTimeToLive: new("PT1S"), DeadLetteringOnMessageExpiration: yes})
	b.send(dropping, living(time.Second, "brief"), text("lasting"))
	b.send(keeping, text("by default"), living(time.Hour, "cut short"))
	b.willHold(dropping, "lasting")
	b.holds(deadLetters(dropping))
	b.willHold(deadLetters(keeping), "by default", "cut short")
	// Their time is over, and a dead-letter queue delivers them all the same.
	for _, m := range b.expect(b.receiver(deadLetters(keeping)), "by default", "cut short") {
		is(b, "reason", m.DeadLetterReason, "TTLExpiredException")
		b.notBefore("expired", time.Now(), m.EnqueuedTime.Add(time.Second))
	}
}

func timeToLiveOnTopic(b *bus) {
	brief, lasting := b.topic(topicSettings{DefaultMessageTimeToLive: new("PT1S")}), b.topic(topicSettings{})
	byTopic := b.subscription(brief, subscriptionSettings{DefaultMessageTimeToLive: new("PT1H"), DeadLetteringOnMessageExpiration: yes})
	bySubscription := b.subscription(lasting, subscriptionSettings{DefaultMessageTimeToLive: new("PT1S"), DeadLetteringOnMessageExpiration: yes})
	sibling := b.subscription(lasting, subscriptionSettings{})
	b.send(brief, text("a"))
	b.send(lasting, text("b"))
	b.willHold(deadLetters(byTopic), "a")
	b.willHold(deadLetters(bySubscription), "b")
	b.holds(sibling, "b")
}

func lockOutlastsTimeToLive(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock, DeadLetteringOnMessageExpiration: yes})
	receiver := b.receiver(q)
	b.peek(receiver) // Opens the link before the messages' time starts.
	const life = 4 * time.Second
	b.must(b.sendBatch(q, living(life, "completed"), living(life, "abandoned"), living(life, "witness")))
	held := b.expect(receiver, "completed", "abandoned")
	equal(b, "time to expiry", held[0].ExpiresAt.Sub(*held[0].EnqueuedTime), life)
	b.willHold(deadLetters(q), "witness")
	b.must(receiver.CompleteMessage(b.ctx, held[0], nil))
	b.must(receiver.AbandonMessage(b.ctx, held[1], nil))
	b.holds(deadLetters(q), "abandoned", "witness")
}

// SDKs may set no less than five minutes, so the program's own command sets the time.
func autoDelete(b *bus) {
	scheduled, watched, idle := b.queue(queueSettings{}), b.queue(queueSettings{}), b.queue(queueSettings{})
	b.schedule(scheduled, time.Now().Add(time.Hour), text("a"))
	b.send(watched, text("a"))
	receiver := b.receiver(watched)
	b.one(receiver, "a")
	b.send(idle, text("a"))
	for _, q := range []string{scheduled, watched, idle} {
		b.command("queue", "update", q, "--auto-delete-on-idle", "1s")
	}
	b.willBeDeleted(idle)
	equal(b, "the queues in use exist", b.exists(scheduled) && b.exists(watched), true)
	b.must(receiver.Close(b.ctx))
	b.willBeDeleted(watched)
}

func duplicates(b *bus) {
	q := b.queue(detectingDuplicates)
	b.send(q, withID("1", "first"))
	b.one(b.receiverIn(sb.ReceiveModeReceiveAndDelete, q), "first")
	b.send(q, withID("1", "repeat of a consumed one"), text("no id"), text("no id"))
	b.must(b.sendBatch(q, withID("2", "second"), withID("2", "repeat in the batch"), withID("1", "repeat")))
	b.schedule(q, time.Now().Add(time.Hour), withID("2", "scheduled repeat"))
	b.holds(q, "no id", "no id", "second")

	topic := b.topic(topicSettings{RequiresDuplicateDetection: yes, DuplicateDetectionHistoryTimeWindow: new("P7D")})
	path, plain := b.subscription(topic, subscriptionSettings{}), b.queue(queueSettings{})
	for _, body := range []string{"a", "b"} {
		b.send(topic, withID("1", body))
		b.send(plain, withID("1", body))
	}
	b.holds(path, "a")
	b.holds(plain, "a", "b")
}

func duplicateWindow(b *bus) {
	q := b.queue(queueSettings{RequiresDuplicateDetection: yes, DuplicateDetectionHistoryTimeWindow: new("PT2S")})
	sender, receiver := b.sender(q), b.receiver(q)
	var kept []*sb.ReceivedMessage
	harness.Eventually(b.T, "the window to pass", func() error {
		b.must(sender.SendMessage(b.ctx, withID("1", "a"), nil))
		if kept = b.peek(receiver); len(kept) < 2 {
			return fmt.Errorf("%d messages", len(kept))
		}
		return nil
	})
	b.notBefore("accepted again", *kept[1].EnqueuedTime, kept[0].EnqueuedTime.Add(2*time.Second))
}

func deferral(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, text("a"), text("b"), text("c"))
	receiver := b.receiver(q)
	held := b.expect(receiver, "a", "b")
	for _, m := range held {
		b.must(receiver.DeferMessage(b.ctx, m, &sb.DeferMessageOptions{PropertiesToModify: map[string]any{"step": "parked"}}))
	}
	active := b.one(receiver, "c")

	other := b.receiver(q)
	fetched := b.deferred(other, held[0])
	equal(b, "state", fetched.State, sb.MessageStateDeferred)
	equal(b, "delivery count", fetched.DeliveryCount, 2)
	equal(b, "properties", fetched.ApplicationProperties, map[string]any{"step": "parked"})
	for _, number := range []int64{*fetched.SequenceNumber, *active.SequenceNumber, 99} {
		_, err := b.receiver(q).ReceiveDeferredMessages(b.ctx, []int64{number}, nil)
		b.refused(err, "Failed to lock")
	}
	b.must(other.RenewMessageLock(b.ctx, fetched, nil))
	b.must(other.AbandonMessage(b.ctx, fetched, nil))
	b.must(other.DeadLetterMessage(b.ctx, b.deferred(other, held[0]), nil))
	b.deferred(b.receiverIn(sb.ReceiveModeReceiveAndDelete, q), held[1])
	b.holds(q, "c")
	b.one(b.receiver(deadLetters(q)), "a")
}

func peekEveryState(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, text("locked"), text("deferred"), text("dead"), text("active"))
	b.schedule(q, time.Now().Add(time.Hour), text("scheduled"))
	receiver := b.receiver(q)
	held := b.take(receiver, 3)
	b.must(receiver.DeferMessage(b.ctx, held[1], nil))
	b.must(receiver.DeadLetterMessage(b.ctx, held[2], nil))

	var states []sb.MessageState
	for _, m := range b.holds(q, "locked", "deferred", "active", "scheduled") {
		states = append(states, m.State)
	}
	equal(b, "states", states, []sb.MessageState{sb.MessageStateActive, sb.MessageStateDeferred, sb.MessageStateActive, sb.MessageStateScheduled})
	b.holds(deadLetters(q), "dead")
	for _, want := range [][]string{{"locked", "deferred", "active"}, {"scheduled"}, nil} {
		page, err := receiver.PeekMessages(b.ctx, 3, nil)
		b.must(err)
		equal(b, "page", bodies(page), want)
	}
	counts := b.counts(q)
	equal(b, "active, scheduled and dead", []int32{counts.ActiveMessageCount, counts.ScheduledMessageCount, counts.DeadLetterMessageCount}, []int32{3, 1, 1})
	equal(b, "delivery count after peeks", b.one(receiver, "active").DeliveryCount, 1)
}

func retryBackoff(b *bus) {
	q := b.queue(queueSettings{})
	b.command("queue", "update", q, "--retry-backoff", "500ms..1s")
	// An SDK knows nothing of the policy, and must leave it in place.
	b.updateQueue(q, queueSettings{LockDuration: longLock, MaxDeliveryCount: new(int32(4))})
	b.send(q, withID("id", "a"))
	receiver := b.receiver(q)
	m := b.one(receiver, "a")
	for i, wait := range []time.Duration{500 * time.Millisecond, time.Second, time.Second} {
		before := time.Now()
		b.must(receiver.AbandonMessage(b.ctx, m, nil))
		m = b.one(receiver, "a")
		b.notBefore("retried", time.Now(), before.Add(wait))
		equal(b, "id, sequence number and count", []any{m.MessageID, *m.SequenceNumber, m.DeliveryCount}, []any{"id", int64(1), uint32(i + 2)})
	}
	b.must(receiver.AbandonMessage(b.ctx, m, nil))
	b.holds(deadLetters(q), "a")
}

func retryAfterOneAbandon(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, text("long wait"), text("short wait"))
	receiver := b.receiver(q)
	b.must(receiver.AbandonMessage(b.ctx, b.one(receiver, "long wait"), retryAfter(3600)))
	m := b.one(receiver, "short wait")
	b.refused(receiver.AbandonMessage(b.ctx, m, retryAfter("soon")), "raftbus-retry-after")
	before := time.Now()
	b.must(b.receiver(q).AbandonMessage(b.ctx, byToken(m), retryAfter(0.5)))
	m = b.one(receiver, "short wait")
	b.notBefore("retried", time.Now(), before.Add(500*time.Millisecond))
	equal(b, "properties", len(m.ApplicationProperties), 0)
	b.holds(q, "long wait", "short wait")
}
