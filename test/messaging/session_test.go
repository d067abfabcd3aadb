package messaging

import (
	"context"
	"fmt"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

var withSessions = queueSettings{RequiresSession: yes, LockDuration: longLock}

func TestSessions(t *testing.T) {
	b := start(t, harness.Options{})
	b.together(cases{
		"order and one holder":    sessionOrder,
		"next available":          nextAvailable,
		"renewal and expiry":      sessionExpiry,
		"state and listing":       stateAndListing,
		"deferral and peek":       deferralInSession,
		"the wrong kind of call":  wrongKind,
		"a session subscription":  sessionSubscription,
		"a retry holds back more": retryInSession,
	})
	b.failover(func(b *bus, leader *harness.Node) {
		q := b.queue(withSessions)
		b.send(q, inSession("kept", "k1"), inSession("kept", "k2"), inSession("orphan", "o1"), inSession("orphan", "o2"))
		kept, orphan := b.session(q, "kept"), b.on(leader).session(q, "orphan")
		held := b.one(kept, "k1")
		b.one(orphan, "o1")
		b.must(orphan.SetSessionState(b.ctx, []byte("step 1"), nil))
		leader.Kill()

		// The lock has minutes left, so only the end of the dead node's lease can free this session.
		heir := b.nextSession(q)
		equal(b, "session", heir.SessionID(), "orphan")
		equal(b, "state", b.state(heir), []byte("step 1"))
		equal(b, "delivery count", b.expect(heir, "o1", "o2")[0].DeliveryCount, 1)

		_, err := b.client().AcceptSessionForQueue(b.ctx, q, "kept", nil)
		b.refused(err, "com.microsoft:session-cannot-be-locked")
		b.must(kept.RenewSessionLock(b.ctx, nil))
		b.must(kept.CompleteMessage(b.ctx, held, nil))
		b.one(kept, "k2")
	})
}

func (b *bus) state(session *sb.SessionReceiver) []byte {
	b.Helper()
	state, err := session.GetSessionState(b.ctx, nil)
	b.must(err)
	return state
}

func sessionOrder(b *bus) {
	q := b.queue(withSessions)
	b.send(q, inSession("a", "a1"), inSession("", "blank"), inSession("a", "a2"), inSession("a", "a3"))
	first := b.session(q, "a")
	_, err := b.client().AcceptSessionForQueue(b.ctx, q, "a", nil)
	b.refused(err, "com.microsoft:session-cannot-be-locked", "The requested session 'a' cannot be accepted")
	b.must(first.AbandonMessage(b.ctx, b.one(first, "a1"), nil))
	held := b.expect(first, "a1", "a2")
	b.must(first.CompleteMessage(b.ctx, held[0], nil))
	b.must(first.Close(b.ctx))
	equal(b, "delivery count after a close", b.expect(b.session(q, "a"), "a2", "a3")[0].DeliveryCount, 1)
	b.one(b.session(q, ""), "blank")

	early := b.session(q, "empty so far")
	b.send(q, inSession("empty so far", "e1"))
	b.one(early, "e1")
}

func nextAvailable(b *bus) {
	const sessionFilter = "com.microsoft:session-filter"
	q := b.queue(withSessions)
	b.send(q, inSession("z", "oldest"), inSession("y", "newer"))
	equal(b, "session", b.nextSession(q).SessionID(), "z")
	// However short the wait, a session that is free is not reported as none.
	impatient, err := b.node().Session().NewReceiver(b.ctx, q, &amqp.ReceiverOptions{
		Credit: -1, Filters: []amqp.LinkFilter{amqp.NewLinkFilter(sessionFilter, 0x137000000C, nil)},
		Properties: map[string]any{"com.microsoft:timeout": uint32(1)},
	})
	b.must(err)
	equal(b, "session", impatient.LinkSourceFilterValue(sessionFilter), "y")

	brief, cancel := context.WithTimeout(b.ctx, 2*time.Second)
	defer cancel()
	if _, err := b.client().AcceptNextSessionForQueue(brief, q, nil); err == nil || !hasCode(err, sb.CodeTimeout) && brief.Err() == nil {
		b.Fatalf("with no free session, got error %v", err)
	}
	// The client that gave up must not be given this one.
	b.schedule(q, time.Now().Add(500*time.Millisecond), inSession("x", "awaited"))
	b.one(b.nextSession(q), "awaited")
}

func sessionExpiry(b *bus) {
	q := b.queue(withSessions)
	b.send(q, inSession("s", "a"), inSession("s", "b"))
	slow := b.session(q, "s")
	b.notBefore("the lock ends", slow.LockedUntil(), time.Now().Add(3*time.Minute))
	held := b.one(slow, "a")
	b.updateQueue(q, queueSettings{RequiresSession: yes, LockDuration: new("PT2S")})
	before := time.Now()
	b.must(slow.RenewSessionLock(b.ctx, nil))
	b.notBefore("the renewed lock ends", slow.LockedUntil(), before.Add(2*time.Second))
	b.updateQueue(q, withSessions)

	heir := b.nextSession(q)
	b.notBefore("freed", time.Now(), slow.LockedUntil())
	again := b.expect(heir, "a", "b")
	equal(b, "delivery counts", []uint32{again[0].DeliveryCount, again[1].DeliveryCount}, []uint32{2, 1})
	if slow.CompleteMessage(b.ctx, held, nil) == nil || slow.SetSessionState(b.ctx, []byte("late"), nil) == nil {
		b.Fatal("the former holder still has a say")
	}
	b.must(heir.CompleteMessage(b.ctx, again[0], nil))
}

func stateAndListing(b *bus) {
	q := b.queue(withSessions)
	list := func(options *sb.ListSessionsOptions) (ids []string) {
		for pager := b.client().NewListSessionsForQueuePager(q, options); pager.More(); {
			page, err := pager.NextPage(b.ctx)
			b.must(err)
			ids = append(ids, page.Sessions...)
		}
		return ids
	}
	equal(b, "sessions", list(nil), nil)
	before := time.Now().Add(-time.Second)
	session := b.session(q, "stateful")
	equal(b, "state", b.state(session), nil)
	b.must(session.SetSessionState(b.ctx, []byte{0, 1}, nil))
	b.must(session.Close(b.ctx))

	// More than the SDK's page of 100.
	var ids []string
	var messages []*sb.Message
	for i := range 120 {
		ids = append(ids, fmt.Sprintf("%03d", i))
		messages = append(messages, inSession(ids[i], "a"))
	}
	b.must(b.sendBatch(q, messages...))
	equal(b, "sessions", list(nil), append(ids, "stateful"))
	equal(b, "sessions with a recent state", list(&sb.ListSessionsOptions{SessionStateUpdatedAfter: &before}), []string{"stateful"})

	session = b.session(q, "stateful")
	equal(b, "state", b.state(session), []byte{0, 1})
	b.must(session.SetSessionState(b.ctx, nil, nil))
	equal(b, "state", b.state(session), nil)
	b.must(session.Close(b.ctx))
	equal(b, "sessions", list(nil), ids)
}

func deferralInSession(b *bus) {
	q := b.queue(withSessions)
	b.send(q, inSession("s", "a"), inSession("other", "x"), inSession("s", "b"))
	first := b.session(q, "s")
	m := b.one(first, "a")
	b.must(first.DeferMessage(b.ctx, m, nil))
	equal(b, "peeked", bodies(b.peek(first)), []string{"a", "b"})
	b.must(first.Close(b.ctx))

	_, err := b.session(q, "other").ReceiveDeferredMessages(b.ctx, []int64{*m.SequenceNumber}, nil)
	b.refused(err, "Failed to lock")
	second := b.session(q, "s")
	b.must(second.DeadLetterMessage(b.ctx, b.one(second, "b"), nil))
	b.must(second.CompleteMessage(b.ctx, b.deferred(second, m), nil))
	equal(b, "peeked", bodies(b.peek(second)), nil)
	is(b, "session of the dead letter", b.one(b.receiver(deadLetters(q)), "b").SessionID, "s")
}

func wrongKind(b *bus) {
	q := b.queue(withSessions)
	b.refused(b.trySend(q, text("a")), "amqp:not-allowed", "The SessionId was not set on a message")
	b.refused(b.tryReceive(q), "amqp:not-allowed", "non-sessionful message receiver")
	_, err := b.client().AcceptSessionForQueue(b.ctx, b.queue(queueSettings{}), "s", nil)
	b.refused(err, "amqp:not-allowed", "does not require sessions")
}

func sessionSubscription(b *bus) {
	topic := b.topic(topicSettings{})
	path, plain := b.subscription(topic, subscriptionSettings{RequiresSession: yes}), b.subscription(topic, subscriptionSettings{})
	b.send(topic, text("no session"), inSession("s", "a"))
	session, err := b.client().AcceptNextSessionForSubscription(b.ctx, topic, subscriptionName(path), nil)
	b.must(err)
	b.one(session, "a")
	is(b, "reason", b.holds(deadLetters(path), "no session")[0].DeadLetterReason, "Session id is null.")
	b.holds(plain, "no session", "a")
}

func retryInSession(b *bus) {
	q := b.queue(withSessions)
	b.send(q, inSession("s", "a"), inSession("s", "b"))
	session := b.session(q, "s")
	m, before := b.one(session, "a"), time.Now()
	b.must(session.AbandonMessage(b.ctx, m, retryAfter(1)))
	b.one(session, "a")
	b.notBefore("retried", time.Now(), before.Add(time.Second))
	b.one(session, "b")
}
