package broker

import (
	"slices"
	"testing"
	"time"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func expectFirstDelivery(t *testing.T, d *Delivery) {
	t.Helper()
	if d.Deliveries != 0 {
		t.Errorf("message %d counts %d earlier deliveries, though no client saw it", d.Sequence, d.Deliveries)
	}
}

func TestAReceiverGetsNoMoreThanItsCredit(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b", "c")
	r := n.open("q", ReceiverOptions{}, 2)
	r.expect("a", "b")
	r.expectLocks(2)
	r.expectNothing()
	r.SetCredit(1)
	n.must(r.complete(r.expect("c")))
	n.expectMessages("q", "a", "b")
}

func TestAHugeCreditLocksOnlyAWindowAtATime(t *testing.T) {
	n := startNode(t, "q")
	bodies := slices.Repeat([]string{"x"}, 3*creditWindow)
	n.send("q", bodies...)
	r := n.open("q", ReceiverOptions{}, 1_000_000)
	n.until("the window is full", func() bool { return r.locks() >= creditWindow })
	r.expectLocks(creditWindow)
	r.expect(bodies...)
}

func TestLessCreditRecallsGrantsWithoutCountingADelivery(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b", "c")
	r := n.open("q", ReceiverOptions{}, 3)
	r.expect("a")
	r.SetCredit(0)
	r.expectLocks(1)
	expectFirstDelivery(t, n.open("q", ReceiverOptions{}, 3).expect("b", "c"))
}

func TestAGrantThatCrossesItsRecallIsNotDelivered(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{}, 0)
	n.group.pause()
	r.SetCredit(1)
	credit := n.group.stream.Load().takeBatch()
	r.SetCredit(0)
	r.SetCredit(1)
	// The entry with the first credit grants the message, and the recall has yet to take it back.
	n.group.announce(n.group.apply(credit))
	r.expectNothing()
	n.group.resume()
	d := r.expect("a")
	expectFirstDelivery(t, d)
	n.must(r.complete(d))
}

func TestAGrantWhoseLockRanOutIsNotDeliveredEvenIfTheNodeIsCutOff(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{}, 1)
	r.expectLocks(1)
	n.group.pause()
	n.group.advance(2 * message.Minute)
	r.expectNothing()
	n.group.resume()
	n.must(r.complete(r.expect("a")))
}

func TestADrainEndsOnlyAfterAllThatWasThere(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b")
	r := n.open("q", ReceiverOptions{}, 0)
	n.group.pause()
	r.SetCredit(5)
	if r.Drain() {
		t.Fatal("a drain ended before its credit was applied")
	}
	n.sync()
	if r.Drain() {
		t.Fatal("a drain ended with grants that were not handed over")
	}
	n.group.resume()
	r.expect("a", "b")
	r.whenReady(r.Drain)
	n.send("q", "c")
	r.expectLocks(2)
	r.expectNothing()
}

func TestAnImpatientDrainEndsWithoutTheLogAndLosesNothing(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{DrainPatience: time.Millisecond}, 0)
	n.group.pause()
	r.SetCredit(1)
	r.whenReady(r.Drain)
	n.group.resume()
	n.sync()
	r.expectNothing()
	r.SetCredit(1)
	expectFirstDelivery(t, r.expect("a"))
}

func TestAnImpatientDrainWaitsForWhatIsBeingRemovedAndRemovesNoMore(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{Deleting: true, DrainPatience: time.Hour}, 5)
	r.expectLocks(1)
	n.group.pause()
	r.expectNothing()
	r.HurryDrain()
	if r.Drain() {
		t.Fatal("a drain ended while a message was being removed")
	}
	n.group.resume()
	n.send("q", "b")
	r.expect("a")
	r.whenReady(r.Drain)
	r.Close(nil)
	expectFirstDelivery(t, n.open("q", ReceiverOptions{}, 1).expect("b"))
}

func TestReceiveAndDeleteHandsOverOnlyWhatIsRemovedForGood(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b", "c")
	r := n.open("q", ReceiverOptions{Deleting: true}, 2)
	r.expectLocks(2)
	n.group.pause()
	r.expectNothing()
	r.expectNothing()
	n.group.resume()
	if d := r.expect("a", "b"); d.LockedUntil != 0 {
		t.Error("a removed message came with a lock")
	}
	n.expectMessages("q", "c")
	if ahead := n.broker.aheadBytes.Used(); ahead != 0 {
		t.Errorf("%d bytes still count as waiting to go out", ahead)
	}
}

func TestAMessageWhoseRemovalIsRefusedIsDeliveredOnce(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r := n.open("q", ReceiverOptions{Deleting: true}, 2)
	r.expectLocks(1)
	n.group.pause()
	r.expectNothing()
	// The lock runs out before the removal is applied.
	n.group.advance(2 * message.Minute)
	n.group.resume()
	r.expect("a")
	n.expectMessages("q")
	r.expectNothing()
}

func TestClosingGivesBackOnlyWhatWasNotHandedOver(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b")
	r := n.open("q", ReceiverOptions{}, 2)
	first := r.expect("a")
	r.Close(nil)
	expectFirstDelivery(t, n.open("q", ReceiverOptions{}, 2).expect("b"))
	n.must(n.Source(model.Path{Name: "q"}).Settle(n.ctx, Settlement{Token: first.Token, Disposition: model.Complete}))
}

func TestDeletingAQueueClosesItsLinks(t *testing.T) {
	n := startNode(t, "q")
	r, s := n.open("q", ReceiverOptions{}, 1), n.sender("q")
	n.must(n.Admin().DeleteEntity(n.ctx, model.Path{Name: "q"}, nil))
	r.expectClosed(model.NotFound)
	n.until("the sender is closed", s.Closed)
}

func TestAStreamThatEndsClosesReceiversAndFailsWhatIsPending(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	r, s := n.open("q", ReceiverOptions{}, 1), n.sender("q")
	delivered := r.expect("a")
	n.group.pause()
	answers := make(chan error, 1)
	s.Send(messagesOf("lost"), func(err error) { answers <- err })
	n.group.endStream()
	n.group.resume()
	r.expectClosed(Detached)
	n.expectCode(<-answers, Timeout)

	// A sender belongs to no stream, and a lock outlives one.
	s.Send(messagesOf("b"), func(err error) { answers <- err })
	n.must(<-answers)
	n.must(r.complete(delivered))
	n.open("q", ReceiverOptions{}, 1).expect("b")
}

func TestANodeThatStopsWaitsForWhatItsClientsHaveInHand(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b")
	r := n.open("q", ReceiverOptions{}, 2)
	inHand := r.expect("a")
	stopped := make(chan struct{})
	go func() {
		n.broker.StopDeliveries(n.ctx)
		close(stopped)
	}()
	n.until("the unsent grant is back", func() bool { return r.locks() == 1 })
	r.expectNothing()
	_, err := n.OpenReceiver(n.ctx, model.Path{Name: "q"}, ReceiverOptions{OnReady: func() {}})
	n.expectCode(err, Detached)
	select {
	case <-stopped:
		t.Fatal("the node did not wait for a settlement")
	default:
	}
	n.must(r.complete(inHand))
	<-stopped
	n.must(n.ctx.Err())
}
