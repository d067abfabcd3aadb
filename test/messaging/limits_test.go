package messaging

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

func sized(size int) *sb.Message {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // It never fails.
	return &sb.Message{Body: body}
}

func TestPremiumLimits(t *testing.T) {
	b := start(t, harness.Options{})
	b.together(cases{
		"message and batch size": func(b *bus) { sizeLimit(b, 1024) },
		"properties and ids":     propertyLimits,
		"settings":               settingLimits,
		"a page of peeks":        peekLimit,
		"queue status":           queueStatus,
		"topic status":           topicStatus,
	})
	b.failover(func(b *bus, leader *harness.Node) {
		full := b.queue(queueSettings{MaxSizeInMegabytes: new(int32(1))})
		disabled := b.queue(queueSettings{Status: new(admin.EntityStatusDisabled)})
		m := sized(400 << 10)
		b.send(full, m, m)
		receiver := b.receiver(full)
		b.must(receiver.DeadLetterMessage(b.ctx, b.take(receiver, 1)[0], nil))
		b.refused(b.trySend(full, m), "amqp:resource-limit-exceeded", "The maximum entity size has been reached or exceeded")
		leader.Kill()

		b.refused(b.trySend(full, m), "amqp:resource-limit-exceeded")
		b.take(b.receiverIn(sb.ReceiveModeReceiveAndDelete, deadLetters(full)), 1)
		b.send(full, m)
		b.refused(b.trySend(disabled, text("a")), entityDisabled)
	})
}

func TestStandardTier(t *testing.T) {
	b := start(t, harness.Options{Flags: []string{"--tier", "standard"}})
	namespace, err := b.admin().GetNamespaceProperties(b.ctx, nil)
	b.must(err)
	equal(b, "tier", namespace.SKU, "Standard")
	sizeLimit(b, 256)
	b.refusesQueue(queueSettings{MaxMessageSizeInKilobytes: new(int64(1024))}, "MaxMessageSizeInKilobytes")
	b.refusesQueue(queueSettings{MaxSizeInMegabytes: new(int32(10240))}, "MaxSizeInMegabytes")
	partitioned, err := b.admin().GetQueue(b.ctx, b.queue(queueSettings{EnablePartitioning: yes}), nil)
	b.must(err)
	is(b, "size of a partitioned queue", partitioned.MaxSizeInMegabytes, 16*1024)
}

func TestLargestMessage(t *testing.T) {
	// A node that a busy machine starves for the default 300 ms would start an election, with no message to blame.
	b := start(t, harness.Options{Flags: []string{"--election-timeout", "2s"}})
	b.failover(func(b *bus, leader *harness.Node) {
		large, small := b.queue(queueSettings{MaxMessageSizeInKilobytes: new(int64(102400)), LockDuration: longLock}), b.queue(queueSettings{})
		term := func() uint64 {
			status, err := b.node().Status()
			b.must(err)
			return status.Term
		}
		before, m := term(), sized(100<<20-1024)
		largeSender, sender, receiver := b.sender(large), b.sender(small), b.receiverIn(sb.ReceiveModeReceiveAndDelete, small)
		sending, sent := context.WithCancelCause(b.ctx)
		go func() { sent(largeSender.SendMessage(b.ctx, m, nil)) }()
		trips := 0
		for ; sending.Err() == nil; trips++ {
			b.must(sender.SendMessage(b.ctx, text("a"), nil))
			b.one(receiver, "a")
		}
		if err := context.Cause(sending); !errors.Is(err, context.Canceled) {
			b.Fatal(err)
		}
		b.Logf("%d round trips on another queue meanwhile", trips)
		equal(b, "another queue kept flowing", trips > 2, true)
		equal(b, "term", term(), before)
		leader.Kill()

		receiver = b.receiver(large)
		got := b.take(receiver, 1)[0]
		equal(b, "the body is intact", bytes.Equal(got.Body, m.Body), true)
		b.must(receiver.CompleteMessage(b.ctx, got, nil))
		equal(b, "size", b.counts(large).SizeInBytes, 0)
	})
}

func sizeLimit(b *bus, kilobytes int) {
	q := b.queue(queueSettings{})
	described, err := b.admin().GetQueue(b.ctx, q, nil)
	b.must(err)
	is(b, "default limit", described.MaxMessageSizeInKilobytes, int64(kilobytes))
	if err := b.trySend(q, sized(kilobytes<<10+1)); !errors.Is(err, sb.ErrMessageTooLarge) {
		b.Fatalf("an oversized message got the error %v", err)
	}
	largest := sized((kilobytes - 1) << 10)
	b.send(q, largest)
	equal(b, "the body is intact", bytes.Equal(b.take(b.receiver(q), 1)[0].Body, largest.Body), true)

	// What the SDK lets into a batch, the broker must take.
	sender := b.sender(q)
	batch, err := sender.NewMessageBatch(b.ctx, nil)
	b.must(err)
	for batch.AddMessage(text("a"), nil) == nil {
	}
	equal(b, "kilobytes in a full batch", int(batch.NumBytes()+1023)>>10, kilobytes)
	b.must(sender.SendMessageBatch(b.ctx, batch, nil))
	equal(b, "messages", b.counts(q).ActiveMessageCount, 1+batch.NumMessages())
}

func propertyLimits(b *bus) {
	q, long := b.queue(queueSettings{}), strings.Repeat("x", 30<<10)
	b.refused(b.trySend(q, with("a", map[string]any{"p": long + long})), "amqp:resource-limit-exceeded")
	b.refused(b.trySend(q, with("a", map[string]any{"p": long, "q": long, "r": long})), "amqp:resource-limit-exceeded")
	b.refused(b.trySend(q, withID(long[:129], "a")), "com.microsoft:argument-out-of-range")
	b.refused(b.trySend(q, inSession(long[:129], "a")), "com.microsoft:argument-out-of-range")
	b.send(q, with("properties", map[string]any{"p": long, "q": long}), withID(long[:128], "id"))
	b.holds(q, "properties", "id")
}

func (b *bus) refusesQueue(settings queueSettings, wording string) {
	b.Helper()
	name := newName("queue")
	_, err := b.admin().CreateQueue(b.ctx, name, &admin.CreateQueueOptions{Properties: &settings})
	b.refused(err, "400", wording)
	equal(b, "the queue exists", b.exists(name), false)
}

func settingLimits(b *bus) {
	b.refusesQueue(queueSettings{LockDuration: new("PT5M1S")}, "maximum of '5' minutes")
	b.refusesQueue(queueSettings{LockDuration: new("PT0.5S")}, "LockDuration")
	b.refusesQueue(queueSettings{MaxDeliveryCount: new(int32(0))}, "MaxDeliveryCount")
	b.refusesQueue(queueSettings{MaxMessageSizeInKilobytes: new(int64(102401))}, "MaxMessageSizeInKilobytes")
	b.refusesQueue(queueSettings{MaxSizeInMegabytes: new(int32(81921))}, "MaxSizeInMegabytes")
	b.refusesQueue(queueSettings{DuplicateDetectionHistoryTimeWindow: new("P8D")}, "DuplicateDetectionHistoryTimeWindow")
	b.refusesQueue(queueSettings{AutoDeleteOnIdle: new("PT4M")}, "AutoDeleteOnIdle")
	b.refusesQueue(queueSettings{UserMetadata: new(strings.Repeat("x", 1025))}, "UserMetadata")
	b.refusesQueue(queueSettings{RequiresSession: yes, ForwardTo: new(b.queue(queueSettings{}))}, "ForwardTo")
	_, err := b.admin().CreateQueue(b.ctx, strings.Repeat("x", 261), nil)
	b.refused(err, "400")
}

func peekLimit(b *bus) {
	q, messages := b.queue(queueSettings{}), make([]*sb.Message, 300)
	for i := range messages {
		messages[i] = text("a")
	}
	b.must(b.sendBatch(q, messages...))
	page, err := b.receiver(q).PeekMessages(b.ctx, 300, nil)
	b.must(err)
	equal(b, "page", len(page), 250)
}

const entityDisabled = "com.microsoft:entity-disabled"

func queueStatus(b *bus) {
	q := b.queue(queueSettings{})
	setStatus := func(status admin.EntityStatus) { b.updateQueue(q, queueSettings{Status: &status}) }
	open := b.sender(q)
	b.must(open.SendMessage(b.ctx, text("a"), nil))
	setStatus(admin.EntityStatusSendDisabled)
	b.refused(open.SendMessage(b.ctx, text("refused"), nil), entityDisabled)
	b.one(b.receiverIn(sb.ReceiveModeReceiveAndDelete, q), "a")
	setStatus(admin.EntityStatusReceiveDisabled)
	b.send(q, text("b"))
	b.refused(b.tryReceive(q), entityDisabled)
	setStatus(admin.EntityStatusDisabled)
	b.refused(b.trySend(q, text("refused")), entityDisabled)
	b.refused(b.tryReceive(q), entityDisabled)
	setStatus(admin.EntityStatusActive)
	b.holds(q, "b")
}

func topicStatus(b *bus) {
	topic := b.topic(topicSettings{})
	path := b.subscription(topic, subscriptionSettings{})
	// The Go SDK does not send a subscription's status.
	b.command("subscription", "update", path, "--status", "Disabled")
	b.send(topic, text("collected while disabled"))
	b.refused(b.tryReceive(path), entityDisabled)
	_, err := b.admin().UpdateTopic(b.ctx, topic, topicSettings{Status: new(admin.EntityStatusDisabled)}, nil)
	b.must(err)
	b.refused(b.trySend(topic, text("refused")), entityDisabled)
	b.command("subscription", "update", path, "--status", "Active")
	b.one(b.receiver(path), "collected while disabled")
}
