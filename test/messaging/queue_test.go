package messaging

import (
	"context"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"raftbus/broker/sas"
	"raftbus/test/harness"
)

func TestQueues(t *testing.T) {
	b := start(t, harness.Options{Entities: harness.Entities(`"Queues": [
		// As people write it, with a comment and trailing commas.
		{"Name": "From.File", "Properties": {"MaxDeliveryCount": 1,},},
	]`)})
	b.together(cases{
		"the broker numbers, stamps and names": brokerFields,
		"everything comes back as sent":        roundTrip,
		"a batch is atomic":                    atomicBatch,
		"abandon":                              abandon,
		"dead-letter":                          deadLetter,
		"release and drain":                    releaseAndDrain,
		"renewal":                              renewal,
		"settlement by token":                  settleByToken,
		"receive and delete":                   receiveAndDelete,
		"an expired lock":                      expiredLock,
		"competing consumers":                  competingConsumers,
		"an update loses no lock":              updateKeepsLocks,
		"bad keys":                             badKeys,
		"a missing queue":                      missingQueue,
		"a queue from the entities file": func(b *bus) {
			b.send("from.file", text("a"))
			receiver := b.receiver("FROM.FILE")
			b.must(receiver.AbandonMessage(b.ctx, b.one(receiver, "a"), nil))
			b.holds(deadLetters("From.File"), "a")
		},
	})
	b.failover(func(b *bus, leader *harness.Node) {
		q := b.queue(queueSettings{LockDuration: longLock})
		sender, receiver := b.sender(q), b.receiver(q)
		b.must(sender.SendMessage(b.ctx, text("locked"), nil))
		b.send(q, text("dead"), text("orphan"), text("abandoned"))
		held := b.expect(receiver, "locked", "dead")
		orphan := b.one(b.on(leader).receiver(q), "orphan")
		b.must(receiver.DeadLetterMessage(b.ctx, held[1], &sb.DeadLetterOptions{Reason: new("bad")}))
		b.must(receiver.AbandonMessage(b.ctx, b.one(receiver, "abandoned"), &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"tried": true}}))
		leader.Kill()

		b.must(sender.SendMessage(b.ctx, text("later"), nil))
		b.must(receiver.RenewMessageLock(b.ctx, held[0], nil))
		b.must(receiver.CompleteMessage(b.ctx, held[0], nil))
		rest := b.expect(receiver, "abandoned", "later")
		equal(b, "delivery count", rest[0].DeliveryCount, 2)
		equal(b, "properties", rest[0].ApplicationProperties, map[string]any{"tried": true})
		is(b, "sequence number", rest[1].SequenceNumber, 5)
		b.must(b.receiver(q).CompleteMessage(b.ctx, byToken(orphan), nil))
		b.holds(q, "abandoned", "later")
		is(b, "reason", b.holds(deadLetters(q), "dead")[0].DeadLetterReason, "bad")
	})
}

func brokerFields(b *bus) {
	q, before := b.queue(queueSettings{}), time.Now()
	b.send(q, text("a"))
	b.send(q, text("b"))
	messages := b.expect(b.receiver(q), "a", "b")
	for i, m := range messages {
		is(b, "sequence number", m.SequenceNumber, int64(i+1))
		equal(b, "delivery count", m.DeliveryCount, 1)
		equal(b, "the id "+m.MessageID+" is 32 hex digits", regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(m.MessageID), true)
		b.notBefore("enqueued", *m.EnqueuedTime, before)
		b.notBefore("the default lock ends", *m.LockedUntil, m.EnqueuedTime.Add(time.Minute))
		b.notBefore("a minute from now is", time.Now().Add(time.Minute), *m.LockedUntil)
	}
	equal(b, "the ids are the same", messages[0].MessageID == messages[1].MessageID, false)
}

func roundTrip(b *bus) {
	q := b.queue(queueSettings{})
	sent := &sb.Message{
		Body: []byte{0, 255, '\n'}, MessageID: new("id"), CorrelationID: new("correlation"), ContentType: new("a/b"),
		Subject: new("sübject"), To: new("to"), ReplyTo: new("reply"), ReplyToSessionID: new("reply session"),
		SessionID: new("key"), PartitionKey: new("key"), TimeToLive: new(time.Hour),
		ApplicationProperties: map[string]any{
			"string": "é", "empty": "", "bool": true, "null": nil, "bytes": []byte{1}, "uuid": amqp.UUID{1, 2},
			"int8": int8(-1), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4),
			"uint8": uint8(1), "uint16": uint16(2), "uint32": uint32(3), "uint64": uint64(1 << 63),
			"float32": float32(1.5), "float64": 2.5, "time": time.UnixMilli(1_700_000_000_123).UTC(),
		},
	}
	b.send(q, sent, text(""))
	sender, receiver := b.sender(q), b.receiver(q)
	otherBodies := []sb.AMQPAnnotatedMessageBody{
		{Value: map[string]any{"n": int32(1)}}, {Sequence: [][]any{{"a", true}, {int64(2)}}}, {Data: [][]byte{{1}, {2}}},
	}
	for _, body := range otherBodies {
		b.must(sender.SendAMQPAnnotatedMessage(b.ctx, &sb.AMQPAnnotatedMessage{Body: body}, nil))
	}
	for _, messages := range [][]*sb.ReceivedMessage{b.peek(receiver), b.take(receiver, 5)} {
		got := messages[0].Message()
		got.ApplicationProperties["time"] = got.ApplicationProperties["time"].(time.Time).UTC()
		equal(b, "message", got, sent)
		equal(b, "empty body", len(messages[1].Body), 0)
		for i, body := range otherBodies {
			equal(b, "body", messages[2+i].RawAMQPMessage.Body, body)
		}
	}
}

func atomicBatch(b *bus) {
	q := b.queue(queueSettings{RequiresSession: yes})
	b.refused(b.sendBatch(q, inSession("s", "a"), text("has no session")), "amqp:not-allowed")
	equal(b, "messages", b.counts(q).TotalMessageCount, 0)
	b.must(b.sendBatch(q, inSession("s", "a"), inSession("s", "b"), inSession("s", "c")))
	for i, m := range b.expect(b.session(q, "s"), "a", "b", "c") {
		is(b, "sequence number", m.SequenceNumber, int64(i+1))
	}
}

func abandon(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, with("a", map[string]any{"kept": "1", "Changed": "old"}), text("b"))
	receiver := b.receiver(q)
	first := b.one(receiver, "a")
	b.must(receiver.AbandonMessage(b.ctx, first, &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"changed": "new", "added": int64(2)}}))
	other := b.receiver(q)
	second := b.one(other, "a")
	equal(b, "delivery count", second.DeliveryCount, 2)
	equal(b, "properties", second.ApplicationProperties, map[string]any{"kept": "1", "Changed": "new", "added": int64(2)})
	b.failsAs(receiver.CompleteMessage(b.ctx, byToken(first), nil), sb.CodeLockLost)
	b.must(other.CompleteMessage(b.ctx, second, nil))
	b.holds(q, "b")
}

func deadLetter(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock, MaxDeliveryCount: new(int32(2))})
	b.send(q, text("a"))
	receiver := b.receiver(q)
	b.must(receiver.DeadLetterMessage(b.ctx, b.one(receiver, "a"), &sb.DeadLetterOptions{
		Reason: new("why"), ErrorDescription: new("how"), PropertiesToModify: map[string]any{"by": "me"},
	}))
	b.holds(q)
	dead, err := b.client().NewReceiverForQueue(q, &sb.ReceiverOptions{SubQueue: sb.SubQueueDeadLetter})
	b.must(err)
	// Past MaxDeliveryCount, since deliveries from a dead-letter queue do not count.
	for range 3 {
		m := b.one(dead, "a")
		is(b, "reason", m.DeadLetterReason, "why")
		is(b, "description", m.DeadLetterErrorDescription, "how")
		equal(b, "property", m.ApplicationProperties["by"], "me")
		equal(b, "delivery count", m.DeliveryCount, 1)
		b.must(dead.AbandonMessage(b.ctx, m, nil))
	}
	m := b.one(dead, "a")
	b.refused(dead.DeadLetterMessage(b.ctx, m, nil), "amqp:not-allowed")
	b.refused(b.trySend(deadLetters(q), text("b")), "amqp:not-allowed")
	b.must(b.receiver(deadLetters(q)).CompleteMessage(b.ctx, byToken(m), nil))
	equal(b, "messages", b.counts(q).TotalMessageCount, 0)
}

// The Go SDK neither prefetches nor drains, and releases only by chance, so this one uses its AMQP library.
func releaseAndDrain(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock, MaxDeliveryCount: new(int32(1))})
	b.send(q, text("a"), text("b"))
	link, err := b.node().Session().NewReceiver(b.ctx, q, &amqp.ReceiverOptions{Credit: -1, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
	b.must(err)
	b.must(link.IssueCredit(10))
	var prefetched [2]*amqp.Message
	for i := range prefetched {
		prefetched[i], err = link.Receive(b.ctx, nil)
		b.must(err)
	}
	b.must(link.DrainCredit(b.ctx, nil))
	b.send(q, text("c"))
	receiver := b.receiver(q)
	equal(b, "delivery count", b.one(receiver, "c").DeliveryCount, 1)
	b.must(link.ReleaseMessage(b.ctx, prefetched[1]))
	b.must(link.ReleaseMessage(b.ctx, prefetched[0]))
	for _, m := range b.expect(receiver, "a", "b") {
		equal(b, "delivery count", m.DeliveryCount, 1)
	}
}

func renewal(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, text("a"))
	m := b.one(b.receiver(q), "a")
	// A renewal takes the duration that holds then, so a shorter one shows that it moved the real deadline.
	b.updateQueue(q, queueSettings{LockDuration: shortLock})
	renewed, before := byToken(m), time.Now()
	b.must(b.receiver(q).RenewMessageLock(b.ctx, renewed, nil))
	b.notBefore("the renewed lock ends", *renewed.LockedUntil, before.Add(time.Second))
	b.updateQueue(q, queueSettings{LockDuration: longLock})
	receiver := b.receiver(q)
	again := b.one(receiver, "a")
	b.notBefore("redelivered", time.Now(), *renewed.LockedUntil)
	before = time.Now()
	b.must(receiver.RenewMessageLock(b.ctx, again, nil))
	b.notBefore("the renewed lock ends", *again.LockedUntil, before.Add(5*time.Minute))
}

func settleByToken(b *bus) {
	q := b.queue(queueSettings{LockDuration: longLock})
	b.send(q, text("completed"), text("abandoned"), text("deferred"), text("dead"))
	gone := b.client()
	receiver, err := gone.NewReceiverForQueue(q, nil)
	b.must(err)
	held := b.take(receiver, 4)
	b.must(gone.Close(b.ctx))

	b.must(b.receiver(q).CompleteMessage(b.ctx, byToken(held[0]), nil))
	b.must(b.receiver(q).AbandonMessage(b.ctx, byToken(held[1]), &sb.AbandonMessageOptions{PropertiesToModify: map[string]any{"n": int64(1)}}))
	b.must(b.receiver(q).DeferMessage(b.ctx, byToken(held[2]), nil))
	b.must(b.receiver(q).DeadLetterMessage(b.ctx, byToken(held[3]), &sb.DeadLetterOptions{Reason: new("why")}))
	b.failsAs(b.receiver(q).CompleteMessage(b.ctx, byToken(held[0]), nil), sb.CodeLockLost)
	left := b.holds(q, "abandoned", "deferred")
	equal(b, "properties", left[0].ApplicationProperties, map[string]any{"n": int64(1)})
	equal(b, "state", left[1].State, sb.MessageStateDeferred)
	is(b, "reason", b.holds(deadLetters(q), "dead")[0].DeadLetterReason, "why")
}

func receiveAndDelete(b *bus) {
	q := b.queue(queueSettings{})
	b.send(q, text("a"), text("b"), text("c"))
	receiver := b.receiverIn(sb.ReceiveModeReceiveAndDelete, q)
	b.expect(receiver, "a", "b")
	b.must(receiver.Close(b.ctx))
	b.holds(q, "c")
}

func expiredLock(b *bus) {
	q := b.queue(queueSettings{LockDuration: shortLock})
	b.send(q, text("a"))
	slow := b.receiver(q)
	first := b.one(slow, "a")
	second := b.one(b.receiver(q), "a")
	b.notBefore("redelivered", time.Now(), *first.LockedUntil)
	equal(b, "delivery count", second.DeliveryCount, first.DeliveryCount+1)
	b.failsAs(slow.CompleteMessage(b.ctx, first, nil), sb.CodeLockLost)
	b.failsAs(b.receiver(q).RenewMessageLock(b.ctx, byToken(first), nil), sb.CodeLockLost)
	b.holds(q, "a")
}

func competingConsumers(b *bus) {
	const share = 20
	q := b.queue(queueSettings{LockDuration: longLock})
	ctx, stop := context.WithCancel(b.ctx)
	var consumers sync.WaitGroup
	defer consumers.Wait()
	defer stop()
	// Each has credit for more than all the messages, so only the broker keeps the shares even.
	takers := make(chan int, 1000)
	for i := range b.nodes {
		link, err := b.nodes[i].Session().NewReceiver(ctx, q, &amqp.ReceiverOptions{Credit: 1000})
		b.must(err)
		consumers.Go(func() {
			for _, err := link.Receive(ctx, nil); err == nil; _, err = link.Receive(ctx, nil) {
				takers <- i
			}
		})
	}
	nextTaker := func() int {
		select {
		case i := <-takers:
			return i
		case <-ctx.Done():
			b.Fatal("a message was not delivered")
			return 0
		}
	}
	sender := b.sender(q)
	for withCredit := map[int]bool{}; len(withCredit) < 3; withCredit[nextTaker()] = true {
		b.must(sender.SendMessage(ctx, text("probe"), nil))
	}
	var work []*sb.Message
	for i := range 3 * share {
		work = append(work, text(fmt.Sprint(i)))
	}
	b.must(b.sendBatch(q, work...))
	var shares [3]int
	for range work {
		shares[nextTaker()]++
	}
	equal(b, "shares", shares, [3]int{share, share, share})
}

func updateKeepsLocks(b *bus) {
	q := b.queue(queueSettings{})
	b.updateQueue(q, queueSettings{LockDuration: longLock})
	equal(b, "an update counts as an access", !b.counts(q).AccessedAt.IsZero(), false)
	b.send(q, text("a"), text("b"))
	receiver := b.receiver(q)
	m := b.one(receiver, "a")
	b.updateQueue(q, queueSettings{LockDuration: longLock, MaxDeliveryCount: new(int32(3))})
	b.must(receiver.CompleteMessage(b.ctx, m, nil))
	b.holds(q, "b")
}

func badKeys(b *bus) {
	q, n := b.queue(queueSettings{}), b.node()
	b.send(q, text("a"))
	signed := func(resource string, expiry time.Duration) string {
		token := sas.Sign("sb://"+n.Addr+"/"+resource, harness.KeyName, b.cluster.Key, time.Now().Add(expiry))
		return "Endpoint=sb://" + n.Addr + ";UseDevelopmentEmulator=true;SharedAccessSignature=" + token
	}
	for _, connectionString := range []string{
		n.ConnectionStringFor(harness.KeyName, "wrong"), n.ConnectionStringFor("unknown", b.cluster.Key),
		signed(q, -time.Hour), signed("another", time.Hour),
	} {
		sender, err := b.clientWith(connectionString).NewSender(q, nil)
		b.must(err)
		b.failsAs(sender.SendMessage(b.ctx, text("b"), nil), sb.CodeUnauthorizedAccess)
		receiver, err := b.clientWith(connectionString).NewReceiverForQueue(q, nil)
		b.must(err)
		_, err = receiver.ReceiveMessages(b.ctx, 1, nil)
		b.failsAs(err, sb.CodeUnauthorizedAccess)
	}
	receiver, err := b.clientWith(signed(q, time.Hour)).NewReceiverForQueue(q, nil)
	b.must(err)
	equal(b, "delivery count", b.one(receiver, "a").DeliveryCount, 1)
	b.holds(q, "a")
}

func missingQueue(b *bus) {
	const wording = "The messaging entity 'missing' could not be found."
	for _, err := range []error{b.trySend("missing", text("a")), b.tryReceive("missing")} {
		b.failsAs(err, sb.CodeNotFound)
		b.refused(err, wording)
	}

	q := b.queue(queueSettings{})
	b.send(q, text("a"))
	_, err := b.admin().DeleteQueue(b.ctx, q, nil)
	b.must(err)
	b.refused(b.trySend(q, text("b")), "could not be found")
	_, err = b.admin().CreateQueue(b.ctx, q, nil)
	b.must(err)
	b.holds(q)
}
