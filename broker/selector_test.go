package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// sendColored sends messages whose body is also their CorrelationId, and whose property color is the body's first letter.
func (n node) sendColored(path string, bodies ...string) {
	n.t.Helper()
	messages := messagesOf(bodies...)
	for i, m := range messages {
		m.CorrelationID = message.StringValue(bodies[i][:min(len(bodies[i]), 20)])
		m.Set("color", message.StringValue(bodies[i][:1]))
	}
	n.must(n.Target(model.ParsePath(path)).Send(n.ctx, messages))
}

func numbered(prefix string, count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

const red = "color = 'r'"

// expectDrain drains as a transport does, and compares what that brings.
func (r *testReceiver) expectDrain(credit int, want ...string) {
	r.node.t.Helper()
	r.SetCredit(credit)
	var got []string
	r.whenReady(func() bool {
		for d := new(Delivery); r.Next(d); {
			got = append(got, string(d.Body))
		}
		return r.Drain()
	})
	if !slices.Equal(got, want) {
		r.node.t.Fatalf("the drain brought %q, want %q", got, want)
	}
}

// countingBodies counts the reads that may wait for the disk, and holds them up while its gate is locked.
type countingBodies struct {
	BodyStore
	reads atomic.Int64
	gate  sync.RWMutex
}

func (c *countingBodies) FetchPart(blob model.BlobID, part uint32) ([]byte, error) {
	c.reads.Add(1)
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.BodyStore.FetchPart(blob, part)
}

func (n node) countReads() *countingBodies {
	counting := &countingBodies{BodyStore: n.broker.bodies}
	n.broker.bodies = counting
	return counting
}

func TestWhatASelectorPassesOverStaysForOthersInOrder(t *testing.T) {
	for _, deleting := range []bool{false, true} {
		n := startNode(t, "q")
		n.sendColored("q", "b1", "r1", "b2", "r2", "r3")
		r := n.open("q", ReceiverOptions{Selector: red, Deleting: deleting}, 0)
		r.expectDrain(2, "r1", "r2")
		r.expectDrain(5, "r3")
		r.expectDrain(5)
		n.sendColored("q", "b3", "r4")
		r.expectDrain(5, "r4")
		expectFirstDelivery(t, n.open("q", ReceiverOptions{}, 5).expect("b1", "b2", "b3"))
	}
}

func TestASelectorFindsMessagesThatComeBack(t *testing.T) {
	n := startNode(t, "q")
	n.sendColored("q", "r1", "b2", "r3", "r4")
	plain := n.open("q", ReceiverOptions{}, 4)
	abandoned, changed, _, dead := plain.expect("r1"), plain.expect("b2"), plain.expect("r3"), plain.expect("r4")
	n.sendColored("q", "r5")
	r, letters := n.open("q", ReceiverOptions{Selector: red}, 10), n.open("q/$DeadLetterQueue", ReceiverOptions{Selector: red}, 10)
	n.must(r.complete(r.expect("r5")))

	plain.Settle(Settlement{Token: abandoned.Token, Disposition: model.Abandon}, nil)
	n.must(r.complete(r.expect("r1")))
	plain.Settle(Settlement{Token: changed.Token, Disposition: model.Abandon, Modify: []message.Property{{Name: "color", Value: message.StringValue("r")}}}, nil)
	n.must(r.complete(r.expect("b2")))
	plain.Settle(Settlement{Token: dead.Token, Disposition: model.DeadLetter}, nil)
	letters.Settle(Settlement{Token: letters.expect("r4").Token, Disposition: model.Release}, nil)
	letters.Close(nil)
	_, err := n.broker.submitter.do(n.ctx, &fsm.Sweep{Queue: letters.queue, Action: model.Redrive})
	n.must(err)
	n.must(r.complete(r.expect("r4")))

	later := &message.Message{Body: []byte("r6"), Properties: message.Properties{ScheduledAt: n.group.Now().Add(2 * message.Minute)}}
	later.Set("color", message.StringValue("r"))
	n.must(n.Target(model.ParsePath("q")).Send(n.ctx, []*message.Message{later}))
	n.group.advance(90 * message.Second)
	n.sync()
	n.must(r.complete(r.expect("r3")))
	n.group.advance(message.Minute)
	n.sync()
	r.expect("r6")
}

func TestASelectorFindsMoreReturnedMessagesThanItRemembers(t *testing.T) {
	n := startNode(t, "q")
	bodies := numbered("r", 3*maxRechecks)
	n.sendColored("q", bodies...)
	n.open("q", ReceiverOptions{}, len(bodies)).expect(bodies...)
	n.sendColored("q", "r-last")
	r := n.open("q", ReceiverOptions{Selector: red}, 1)
	n.must(r.complete(r.expect("r-last")))
	n.group.advance(2 * message.Minute)
	n.until("the locks have run out", func() bool {
		n.sync()
		info, _ := n.broker.state.entity(r.queue.Entity)
		return info.Counts[model.Main].Locked == 0
	})
	r.expectDrain(1_000_000, bodies...)
}

func TestASelectorReadsABacklogOnceAndThenRests(t *testing.T) {
	n := startNode(t, "q")
	store := n.countReads()
	const backlog, rounds = 2000, 20
	n.sendColored("q", numbered("b", backlog)...)
	r := n.open("q", ReceiverOptions{Selector: red}, 1000)
	for _, body := range numbered("r", rounds) {
		n.sendColored("q", body)
		r.Settle(Settlement{Token: r.expect(body).Token, Disposition: model.Abandon}, nil)
		n.must(r.complete(r.expect(body)))
	}
	if reads := store.reads.Load(); reads > backlog+4*rounds {
		t.Errorf("%d messages were read", reads)
	}
	n.until("the scanner rests", func() bool {
		n.broker.scanners.mu.Lock()
		defer n.broker.scanners.mu.Unlock()
		return !r.flow.selector.scanner.running
	})
	r.Close(nil)
	if left := len(n.broker.scanners.open); left != 0 {
		t.Errorf("%d scanners are left", left)
	}
}

func TestManySelectorsShareTheReadingOfNewMessages(t *testing.T) {
	n := startNode(t, "q")
	store := n.countReads()
	const selectors, others = 100, 200
	var receivers []*testReceiver
	for i := range selectors {
		receivers = append(receivers, n.open("q", ReceiverOptions{Selector: fmt.Sprintf("JMSCorrelationID LIKE 'r%d'", i)}, 10))
	}
	n.sync()
	n.sendColored("q", append(numbered("b", others), numbered("r", selectors)...)...)
	for i, r := range receivers {
		r.expect(fmt.Sprint("r", i))
	}
	if reads := store.reads.Load(); reads > 10*(selectors+others) {
		t.Errorf("%d messages were read %d times", selectors+others, reads)
	}
}

func TestAConsumerForEachReplyDoesNotReadTheOtherRepliesAgain(t *testing.T) {
	n := startNode(t, "q")
	store := n.countReads()
	const stale, calls = 2000, 20
	n.sendColored("q", numbered("stale", stale)...)
	for _, id := range append(numbered("call", calls), "stale7") {
		r := n.open("q", ReceiverOptions{Selector: "JMSCorrelationID = '" + id + "'"}, 1000)
		if id != "stale7" {
			n.sendColored("q", id)
		}
		n.must(r.complete(r.expect(id)))
		r.Close(nil)
	}
	if reads := store.reads.Load(); reads > stale+4*calls {
		t.Errorf("%d messages were read", reads)
	}
}

func TestPlainAndSelectingReceiversTakeTurns(t *testing.T) {
	n := startNode(t, "q")
	plain, r := n.open("q", ReceiverOptions{}, 100), n.open("q", ReceiverOptions{Selector: red}, 100)
	n.sync()
	for range 3 {
		n.sendColored("q", "b")
		plain.expect("b")
		n.sendColored("q", "r1")
		r.expect("r1")
		n.sendColored("q", "r2")
		plain.expect("r2")
	}
}

func TestSelectorsThatWantTheSameMessagesShareThem(t *testing.T) {
	n := startNode(t, "q")
	first, second := n.open("q", ReceiverOptions{Selector: red}, 100), n.open("q", ReceiverOptions{Selector: red}, 100)
	n.sync()
	for i, body := range numbered("r", 6) {
		n.sendColored("q", body)
		n.until("it is granted", func() bool { return first.locks()+second.locks() == i+1 })
	}
	if first.locks() == 0 || second.locks() == 0 {
		t.Errorf("they got %d and %d", first.locks(), second.locks())
	}
}

func TestASelectorThatWaitsForTheDiskStallsNoOne(t *testing.T) {
	n := startNode(t, "q", "other")
	store := n.countReads()
	store.gate.Lock()
	defer store.gate.Unlock()
	n.open("q", ReceiverOptions{Selector: red}, 1)
	n.sendColored("q", "r1", "b1")
	n.until("the scan waits", func() bool { return store.reads.Load() > 0 })
	n.send("other", "x")
	n.open("other", ReceiverOptions{}, 1).expect("x")
	plain := n.open("q", ReceiverOptions{}, 2)
	n.group.advance(100 * message.Millisecond)
	n.sync()
	plain.expect("r1", "b1")
}

func TestSelectorsThatAreRefusedToAReceiver(t *testing.T) {
	n := startNode(t, "q")
	_, err := n.OpenReceiver(n.ctx, model.ParsePath("q"), ReceiverOptions{Selector: "color = ", OnReady: func() {}})
	n.expectCode(err, model.InvalidArgument)

	old := startNodeAt(t, fsm.Version1, "q")
	_, err = old.OpenReceiver(old.ctx, model.ParsePath("q"), ReceiverOptions{Selector: red, OnReady: func() {}})
	if err == nil || !strings.Contains(err.Error(), "upgrade finalize") {
		t.Errorf("at version 1 a selector gave %v", err)
	}
	old.send("q", "a")
	old.open("q", ReceiverOptions{KeepLocks: true}, 1).expect("a")
}

func TestKeptLocksOutlastTheLockDuration(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b")
	r := n.open("q", ReceiverOptions{KeepLocks: true}, 2)
	held := r.expect("a")
	r.expectLocks(2)
	// The clock has passed the lock of b, and the machine has yet to renew it.
	n.group.pause()
	n.group.advance(5 * message.Minute)
	r.expectNothing()
	n.group.resume()
	expectFirstDelivery(t, r.expect("b"))
	n.must(r.complete(held))
}

// Receivers that come and go undo picks that the steady ones have passed over, and those must still get every message.
func TestCompetingSelectorsLeaveNothingBehind(t *testing.T) {
	n := startNode(t, "q")
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	const each = 200
	var (
		working sync.WaitGroup
		sent    atomic.Bool
	)
	for i, selector := range []string{red, "color <> 'x'", ""} {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		working.Go(func() {
			for !sent.Load() {
				r := n.open("q", ReceiverOptions{Selector: selector}, 0)
				for range random.IntN(10) {
					r.SetCredit(random.IntN(8))
					n.sync()
					if d := new(Delivery); r.Next(d) {
						r.Settle(Settlement{Token: d.Token, Disposition: model.Release}, nil)
					}
				}
				r.Close(nil)
			}
		})
	}
	for _, color := range []string{"r", "g"} {
		r := n.open("q", ReceiverOptions{Selector: "color = '" + color + "'"}, each)
		working.Go(func() {
			for range each {
				if d := r.await(); !strings.HasPrefix(string(d.Body), color) || r.complete(d) != nil {
					t.Errorf("the selector for %s got %q, or could not complete it", color, d.Body)
					return
				}
			}
		})
	}
	for i := range each {
		n.sendColored("q", fmt.Sprint("r", i), fmt.Sprint("g", i))
	}
	sent.Store(true)
	working.Wait()
	n.expectMessages("q")
}
