package broker

import (
	"slices"
	"strings"
	"testing"

	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

type testBrowser struct {
	*Browser
	node   node
	ready  wait.Signal
	closed chan *Error
}

func (n node) browse(path, selector string) *testBrowser {
	n.t.Helper()
	b := &testBrowser{node: n, ready: wait.NewSignal(), closed: make(chan *Error, 1)}
	var err error
	b.Browser, err = n.OpenBrowser(n.ctx, model.ParsePath(path), BrowserOptions{selector, b.ready.Raise, func(reason *Error) { b.closed <- reason }})
	n.must(err)
	n.t.Cleanup(b.Close)
	return b
}

// expect uses up a credit, with or without a drain, and compares what that brings.
func (b *testBrowser) expect(credit int, drains bool, want ...string) {
	b.node.t.Helper()
	b.SetCredit(credit)
	var got []string
	for len(got) < credit {
		if d := new(Delivery); b.Next(d) {
			got = append(got, b.node.bodyOf(d))
			continue
		}
		if drains && b.Drain() {
			break
		}
		select {
		case <-b.ready:
		case <-b.node.ctx.Done():
			b.node.t.Fatal("the browser was not woken")
		}
	}
	if !slices.Equal(got, want) {
		b.node.t.Fatalf("the browser shows %.20q, want %.20q", got, want)
	}
}

func TestABrowserShowsWhatIsQueuedAndTakesNothing(t *testing.T) {
	for _, version := range []uint32{fsm.Version1, fsm.SupportedVersion} {
		n := startNodeAt(t, version, "q")
		large := "r" + strings.Repeat("x", 2*fsm.PartSize)
		n.sendColored("q", "r1", "b1", large)
		later := &message.Message{Properties: message.Properties{ScheduledAt: n.group.Now().Add(message.Hour)}}
		n.must(n.Target(model.ParsePath("q")).Send(n.ctx, []*message.Message{later}))
		r := n.open("q", ReceiverOptions{}, 1)
		r.expect("r1")
		n.browse("q", "").expect(10, true, "r1", "b1", large)
		n.browse("q", red).expect(10, true, "r1", large)
		r.SetCredit(2)
		expectFirstDelivery(t, r.expect("b1", large))
	}
}

func TestABrowserKeepsLittleAndPassesOneBarrierAtTheEnd(t *testing.T) {
	n := startNode(t, "q")
	bodies := numbered("b", 500)
	n.sendColored("q", bodies...)
	b := n.browse("q", "")
	barriers := n.group.barriers.Load()
	for _, body := range bodies {
		b.expect(1, true, body)
		b.mu.Lock()
		if kept := len(b.found.waiting); kept >= 2*browseAhead {
			t.Errorf("the browser keeps %d messages", kept)
		}
		b.mu.Unlock()
	}
	b.expect(1, true)
	if passed := n.group.barriers.Load() - barriers; passed < 1 || passed > 3 {
		t.Errorf("the browse passed %d barriers", passed)
	}
}

func TestABrowserFollowsItsQueue(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a", "b", "c")
	b := n.browse("q", "")
	b.expect(1, false, "a")
	r := n.open("q", ReceiverOptions{}, 2)
	n.must(r.complete(r.expect("a", "b")))
	b.expect(5, true, "c")
	go n.send("q", "d")
	b.expect(1, false, "d")

	b.SetCredit(1)
	_, err := n.broker.submitter.do(n.ctx, &fsm.DeleteEntity{Entity: b.queue.Entity})
	n.must(err)
	select {
	case reason := <-b.closed:
		n.expectCode(reason, model.ErrEntityDeleted.Code)
	case <-n.ctx.Done():
		t.Fatal("the browser of a deleted queue stayed open")
	}
}
