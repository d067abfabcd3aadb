package messaging

import (
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

func TestSessionIDsIgnoreCaseOnceFinalized(t *testing.T) {
	b := start(t, harness.Options{Nodes: 1, Unfinalized: true})
	q := b.queue(withSessions)
	b.send(q, inSession("Twin", "upper"), inSession("twin", "lower"), inSession("Cart-A", "first"))
	// One connection holds both, so their requests differ in nothing but the spelling.
	client := b.client()
	twins := map[string]*sb.SessionReceiver{}
	for _, id := range []string{"Twin", "twin"} {
		holder, err := client.AcceptSessionForQueue(b.ctx, q, id, nil)
		b.must(err)
		b.must(holder.SetSessionState(b.ctx, []byte(id), nil))
		twins[id] = holder
	}
	locked := map[string]*sb.ReceivedMessage{"Twin": b.one(twins["Twin"], "upper"), "twin": b.one(twins["twin"], "lower")}

	b.cluster.Finalize()

	for id, holder := range twins {
		equal(b, "state", b.state(holder), []byte(id))
		b.must(holder.CompleteMessage(b.ctx, locked[id], nil))
	}
	later := inSession("cart-A", "later")
	later.ScheduledEnqueueTime = new(time.Now().Add(time.Hour))
	b.send(q, inSession("CART-A", "second"), later)
	holder := b.session(q, "cart-a")
	equal(b, "session", holder.SessionID(), "cart-a")
	_, err := client.AcceptSessionForQueue(b.ctx, q, "CART-a", nil)
	b.refused(err, "com.microsoft:session-cannot-be-locked")
	b.must(holder.SetSessionState(b.ctx, []byte("full"), nil))
	b.must(holder.RenewSessionLock(b.ctx, nil))
	first := b.one(holder, "first")
	equal(b, "partition key", *first.PartitionKey, "Cart-A")
	equal(b, "year of the lock's end", first.LockedUntil.UTC().Year(), 9999)
	b.must(holder.DeferMessage(b.ctx, first, nil))
	peeked, err := holder.PeekMessages(b.ctx, 10, nil)
	b.must(err)
	equal(b, "peeked messages", len(peeked), 3)
	fetched, err := holder.ReceiveDeferredMessages(b.ctx, []int64{*first.SequenceNumber}, nil)
	b.must(err)
	b.must(holder.CompleteMessage(b.ctx, fetched[0], nil))
	equal(b, "session id", *b.one(holder, "second").SessionID, "CART-A")

	b.run("a late cancellation", func(b *bus) {
		q := b.queue(queueSettings{})
		sender, err := b.client().NewSender(q, nil)
		b.must(err)
		numbers, err := sender.ScheduleMessages(b.ctx, []*sb.Message{{Body: []byte("due")}}, time.Now().Add(100*time.Millisecond), nil)
		b.must(err)
		b.one(b.receiver(q), "due")
		b.refused(sender.CancelScheduledMessages(b.ctx, numbers, nil), "fallen due")
	})
}
