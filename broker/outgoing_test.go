package broker

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"raftbus/fsm/model"
)

// slowDisk has no body in memory until it is fetched, and a fetch waits for answers to be closed.
type slowDisk struct {
	BodyStore
	lastCold       model.BlobID
	asked, answers chan struct{}
	fetched        atomic.Bool
}

func (d *slowDisk) PartInMemory(blob model.BlobID, part uint32) ([]byte, bool) {
	if blob <= d.lastCold && !d.fetched.Load() {
		return nil, false
	}
	return d.BodyStore.PartInMemory(blob, part)
}

func (d *slowDisk) FetchPart(blob model.BlobID, part uint32) ([]byte, error) {
	if blob <= d.lastCold && !d.fetched.Load() {
		close(d.asked)
		<-d.answers
		d.fetched.Store(true)
	}
	return d.BodyStore.FetchPart(blob, part)
}

func TestAColdReadHoldsUpNeitherItsCallerNorTheLog(t *testing.T) {
	n := startNode(t, "cold", "hot")
	n.send("cold", "first")
	disk := &slowDisk{BodyStore: n.broker.bodies, lastCold: 1, asked: make(chan struct{}), answers: make(chan struct{})}
	n.broker.bodies = disk
	cold := n.open("cold", ReceiverOptions{}, 10)
	first := make(chan *Delivery)
	go func() { first <- cold.await() }()
	<-disk.asked

	if cold.Next(new(Delivery)) || cold.Drain() {
		t.Error("the receiver did not wait for the disk")
	}
	// This one is granted to the receiver that is reading.
	n.send("cold", "second")
	n.send("hot", "other")
	if string(n.open("hot", ReceiverOptions{}, 10).await().Body) != "other" {
		t.Error("the other queue's message changed")
	}
	close(disk.answers)
	if string((<-first).Body) != "first" || string(cold.await().Body) != "second" {
		t.Error("the cold queue's messages changed, or changed places")
	}
}

func (a *readerAllowance) inUse() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.part.Used()
}

func TestStalledReadersLoseTheirRoomToOthers(t *testing.T) {
	n := startNode(t, "q")
	body, path := bytes.Repeat([]byte("x"), 10_000), model.Path{Name: "q"}
	n.send("q", string(body))
	n.broker.answers = newReaderAllowance(alone(100_000), 20*time.Millisecond)
	var aborted atomic.Int32
	for range 20 {
		page, err := n.connect().Source(path).Peek(n.ctx, PeekQuery{Most: 1})
		n.must(err)
		page.OnStalled(func() {
			aborted.Add(1)
			page.Close()
		})
		if used := n.broker.answers.inUse(); used > 100_000 || !bytes.Equal(page.Messages[0].Body, body) {
			t.Fatalf("answers take %d bytes, or the body changed", used)
		}
	}
	if aborted.Load() < 15 {
		t.Errorf("%d of 20 answers were aborted, and there is room for 4", aborted.Load())
	}

	n.broker.answers = newReaderAllowance(alone(100_000), time.Hour)
	for range 4 {
		_, err := n.connect().Source(path).Peek(n.ctx, PeekQuery{Most: 1})
		n.must(err)
	}
	delivery, err := load(n.broker.bodies, &model.Envelope{Blob: 1}, maxInlineBytes)
	n.must(err)
	brief, cancel := context.WithTimeout(n.ctx, 20*time.Millisecond)
	defer cancel()
	if err := newAnswer(n.Client).add(brief, delivery); !HasCode(err, Busy) {
		t.Errorf("with no room and no stalled reader, an answer gave %v", err)
	}
}

func TestOneClientCannotTakeAllTheRoomForAnswers(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", string(bytes.Repeat([]byte("x"), 4000)))
	n.broker.answers = newReaderAllowance(alone(100_000), time.Hour)
	var err error
	for unread := 0; err == nil && unread < 100; unread++ {
		_, err = n.Source(model.Path{Name: "q"}).Peek(n.ctx, PeekQuery{Most: 1})
	}
	if !HasCode(err, Busy) {
		t.Fatalf("a client that reads nothing got %v", err)
	}
	_, err = n.connect().Source(model.Path{Name: "q"}).Peek(n.ctx, PeekQuery{Most: 1})
	n.must(err)
}

func TestPinsAreBoundedAndEndWithTheirReceiver(t *testing.T) {
	n := startNode(t, "q")
	pins := newReaderAllowance(alone(700_000), time.Hour)
	n.broker.pins = pins
	bodies := [][]byte{bytes.Repeat([]byte("a"), 300_000), bytes.Repeat([]byte("b"), 300_000), bytes.Repeat([]byte("c"), 300_000)}
	for _, body := range bodies {
		n.send("q", string(body))
	}
	r := n.open("q", ReceiverOptions{Deleting: true}, 10)
	first := r.await()
	left, err := n.Source(model.Path{Name: "q"}).Peek(n.ctx, PeekQuery{Most: 10, WithoutBody: true})
	n.must(err)
	if len(left.Messages) != 1 || left.Messages[0].Sequence != 3 {
		t.Fatalf("%d messages are left, and the last must wait for room", len(left.Messages))
	}
	if got, err := io.ReadAll(first.Stream); err != nil || !bytes.Equal(got, bodies[0]) {
		t.Errorf("a deleted message was read as %d bytes: %v", len(got), err)
	}
	first.Stream.Close()
	r.await().Stream.Close()
	r.Close(nil)
	if used := pins.inUse(); used != 0 {
		t.Errorf("%d bytes stay pinned", used)
	}
}
