package broker

import (
	"context"
	"slices"
	"testing"

	"raftbus/fsm/model"
)

const halfPlacedMessages = 20_000

// halfPlace leaves the log paused, with some messages of one send in the queue. The channel has the sender's answer.
func (n node) halfPlace(queue string) <-chan error {
	s, answer := n.sender(queue), make(chan error, 1)
	n.group.pause()
	s.Send(messagesOf(slices.Repeat([]string{""}, halfPlacedMessages)...), func(err error) { answer <- err })
	for n.localCount(queue) == 0 && len(answer) == 0 {
		n.sync()
	}
	if count := n.localCount(queue); count == 0 || count == halfPlacedMessages {
		n.t.Fatalf("the send was to be half placed, and %d messages are", count)
	}
	return answer
}

func (n node) localCount(queue string) int64 {
	info, missing := n.broker.state.lookup(model.Path{Name: queue})
	n.must(plain(missing))
	return info.Messages()
}

func (w *wholeViews) waiters() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting)
}

// passBarrier applies the one entry that lets a read begin.
func (n node) passBarrier() {
	n.until("the read asks for a barrier", func() bool { return n.group.stream.Load().queued() > 0 })
	n.sync()
}

func TestAReadWaitsForASendThatIsHalfPlaced(t *testing.T) {
	n := startNode(t, "q", "other")
	answer := n.halfPlace("q")
	counts := make(chan int64, 1)
	count := func(queue string) {
		info, err := n.Admin().Entity(n.ctx, model.Path{Name: queue})
		if err != nil {
			t.Error(err)
		}
		counts <- info.Messages()
	}
	go count("other")
	n.passBarrier()
	<-counts

	go count("q")
	n.passBarrier()
	n.until("the read waits or ends", func() bool { return n.broker.wholeViews.waiters()+len(counts) > 0 })
	if len(counts) > 0 {
		t.Fatalf("a read did not wait, and saw %d of %d messages", <-counts, halfPlacedMessages)
	}
	n.group.resume()
	if got := <-counts; got != halfPlacedMessages {
		t.Errorf("a read saw %d of %d messages", got, halfPlacedMessages)
	}
	n.must(<-answer)
}

func TestAPeekThatWaitsForASendCanGiveUp(t *testing.T) {
	n := startNode(t, "q")
	n.halfPlace("q")
	ctx, cancel := context.WithCancel(n.ctx)
	failure := make(chan error, 1)
	go func() {
		_, err := n.Source(model.Path{Name: "q"}).Peek(ctx, PeekQuery{Most: 1})
		failure <- err
	}()
	n.passBarrier()
	n.until("the peek waits or ends", func() bool { return n.broker.wholeViews.waiters()+len(failure) > 0 })
	cancel()
	n.expectCode(<-failure, Timeout)
	if n.broker.wholeViews.waiters() != 0 {
		t.Error("the peek is still listed as waiting")
	}
}
