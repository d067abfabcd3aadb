package broker

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func (s *memoryStream) queuedBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.encoded))
}

func TestCreditThatChangesFasterThanTheLogDoesNotPileUp(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b", "c")
	r := n.open("q", ReceiverOptions{}, 0)
	n.group.pause()
	for range 10_000 {
		r.SetCredit(1)
		r.Drain()
		r.SetCredit(0)
	}
	if queued := n.group.stream.Load().queued(); queued > 100 {
		t.Errorf("one receiver has %d commands waiting for the log", queued)
	}
	r.SetCredit(5)
	if r.Drain() {
		t.Fatal("a drain ended before its credit was applied")
	}
	n.group.resume()
	expectFirstDelivery(t, r.expect("a", "b", "c"))
	r.whenReady(r.Drain)
}

func TestPropertiesToModifyDoNotPileUp(t *testing.T) {
	const count, mostBytes = 2000, 40 << 20
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{}, 1)
	token, text := r.expect("a").Token, message.StringValue(strings.Repeat("x", 30_000))
	large := Settlement{Disposition: model.Abandon, Modify: []message.Property{{Name: "a", Value: text}, {Name: "b", Value: text}}}
	n.group.pause()

	// One disposition frame can name a range of this many deliveries.
	answers := make(chan error, count)
	for range count {
		r.Settle(large, func(err error) { answers <- err })
	}
	if queued := n.group.stream.Load().queuedBytes(); queued > mostBytes {
		t.Fatalf("settlements of %d bytes wait for the log", queued)
	}
	n.expectCode(<-answers, Busy)

	byToken := make(chan error, 1)
	go func() {
		byToken <- n.Source(model.Path{Name: "q"}).Settle(n.ctx, slices.Repeat([]Settlement{large}, 16)...)
	}()
	n.until("the request asks for a barrier", func() bool { return n.group.stream.Load().queued() > count-len(answers)-1 })
	// The barrier passes, and the settlements before it stay unanswered.
	stream := n.group.stream.Load()
	effects := n.group.apply(stream.takeBatch())
	last := len(effects.Outcomes) - 1
	stream.finish(effects.Outcomes[last])
	n.expectCode(<-byToken, Busy)
	effects.Outcomes = effects.Outcomes[:last]
	n.group.announce(effects)

	n.group.resume()
	large.Token = token
	n.must(n.Source(model.Path{Name: "q"}).Settle(n.ctx, large))
	if left := n.modifications.Size(); left != 0 {
		t.Errorf("%d bytes still count as waiting", left)
	}
}

func TestABodyThatIsReadWholeLeavesRoomForOtherAnswers(t *testing.T) {
	n := startNode(t, "large", "small")
	n.send("large", strings.Repeat("x", 500_000))
	n.send("small", "a")
	n.broker.answers, n.broker.wholeBodies = newReaderAllowance(alone(100_000), time.Hour), newReaderAllowance(alone(100_000), time.Hour)
	readWhole := func(ctx context.Context) (*Answer, error) {
		page, err := n.connect().Source(model.Path{Name: "large"}).Peek(n.ctx, PeekQuery{Most: 1})
		n.must(err)
		return page, page.ReadWhole(ctx, page.Messages[0])
	}
	unread, err := readWhole(n.ctx)
	n.must(err)
	n.expectMessages("small", "a")

	brief, cancel := context.WithTimeout(n.ctx, 20*time.Millisecond)
	defer cancel()
	_, err = readWhole(brief)
	n.expectCode(err, Busy)
	unread.Close()
	_, err = readWhole(n.ctx)
	n.must(err)
}
