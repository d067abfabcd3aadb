package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

const (
	// entriesInFlight lets the leader write one entry while its followers write the one before.
	// Whatever arrives meanwhile shares the next, so batches grow with the load and need no timer.
	entriesInFlight = 2
	// entryBytes and entryCommands are where an entry is cut, so that even decoding it takes little time.
	entryBytes    = 1 << 20
	entryCommands = 2048
	// queueBytes is where the leader stops reading from its nodes.
	queueBytes = 8 << 20
)

// office is the work of a leader: it packs the batches of all nodes into entries, stamps them,
// proposes ticks, and ends the leases of silent nodes.
//
// It lasts until a proposal fails. What it had taken may then be lost, so it hangs up on every
// node, and they resend to whichever office comes next.
type office struct {
	cluster *Cluster
	running context.Context
	work    signal
	stamps  stamper

	mutex  sync.Mutex
	room   sync.Cond
	queue  [][]byte
	queued int
	seats  map[string]*seat
}

// lead holds office for as long as this node is the leader of one term.
func (c *Cluster) lead(ctx context.Context) {
	const retryAfter = 10 * time.Millisecond
	var refused time.Duration
	for {
		committed, err := c.holdOffice(ctx)
		if committed || !errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			refused = 0
		} else if refused += retryAfter; refused > 2*c.leaseLimit() {
			// The library can leave a transfer marked as running, and then refuses every write until a restart.
			c.fail(errors.New("a leadership transfer never ended, so this node can accept no writes: restart it"))
		}
		if !pause(ctx, retryAfter) {
			return
		}
	}
}

func (c *Cluster) holdOffice(ctx context.Context) (committed bool, err error) {
	ctx, leave := context.WithCancel(ctx)
	o := &office{cluster: c, running: ctx, work: newSignal(), seats: map[string]*seat{}}
	o.room.L = &o.mutex
	var duties sync.WaitGroup
	c.office.Store(o)
	defer func() {
		c.office.Store(nil)
		leave()
		o.mutex.Lock()
		o.room.Broadcast()
		o.mutex.Unlock()
		duties.Wait()
	}()
	duties.Go(o.carryOwnStream)
	duties.Go(o.watchLeases)
	if err := o.setClock(); err != nil {
		return false, err
	}
	return o.propose()
}

// offer queues a batch, waiting while the queue is full. It reports false once the office has ended.
func (o *office) offer(batch []byte) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for o.queued >= queueBytes && o.running.Err() == nil {
		o.room.Wait()
	}
	o.enqueue(batch)
	return o.running.Err() == nil
}

// enqueue needs the mutex.
func (o *office) enqueue(batch []byte) {
	o.queue, o.queued = append(o.queue, batch), o.queued+len(batch)
	o.work.raise()
}

// take removes the batches of one entry.
func (o *office) take() [][]byte {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	count, size, commands := 0, 0, 0
	for ; count < len(o.queue) && size < entryBytes && commands < entryCommands; count++ {
		size += len(o.queue[count])
		commands += fsm.CountCommands(o.queue[count])
	}
	taken := o.queue[:count:count]
	o.queue, o.queued = o.queue[count:], o.queued-size
	o.room.Broadcast()
	return taken
}

func (o *office) carryOwnStream() {
	c := o.cluster
	position := cursor{cluster: c}
	for {
		for batch := position.next(nil); batch != nil; batch = position.next(nil) {
			// Submit has checked these commands on this very node.
			if !o.offer(batch) {
				return
			}
		}
		select {
		case <-c.unsent:
		case <-o.running.Done():
			return
		}
	}
}

type proposal struct {
	future  raft.Future
	started time.Time
}

// propose runs until a proposal fails or the office ends, and reports whether any entry committed.
func (o *office) propose() (committed bool, err error) {
	c := o.cluster
	proposals, results := make(chan proposal, entriesInFlight), make(chan error, entriesInFlight)
	defer close(proposals)
	// A future may never resolve around a shutdown, so nothing waits for this goroutine.
	go func() {
		for next := range proposals {
			err := next.future.Error()
			if err == nil {
				c.metrics.commits.Observe(time.Since(next.started).Seconds())
			}
			results <- err
		}
	}()
	deadline := time.NewTimer(tick)
	defer deadline.Stop()
	for inFlight := 0; o.running.Err() == nil; {
		for inFlight < entriesInFlight {
			batches := o.take()
			if len(batches) == 0 && (inFlight > 0 || !o.tickDue(deadline)) {
				break
			}
			entry := fsm.SealEntry(o.stamp(), batches...)
			clear(batches)
			proposals <- proposal{c.raft.Load().Apply(entry, c.leaseLimit()), time.Now()}
			inFlight++
		}
		work := o.work
		if inFlight == entriesInFlight {
			work = nil
		}
		select {
		case <-work:
		case <-deadline.C:
		case <-o.running.Done():
		case err := <-results:
			if err != nil {
				return committed, fmt.Errorf("proposing an entry: %w", err)
			}
			inFlight, committed = inFlight-1, true
		}
	}
	return committed, o.running.Err()
}

// tickDue reports whether the machine waits for a time that has come. If not, it sets the timer to ask again.
func (o *office) tickDue(timer *time.Timer) bool {
	var next message.Time
	var waits bool
	o.cluster.View(func(machine *fsm.Machine) { next, waits = machine.NextDeadline() })
	// The clock may jump, and entries from before this term may still be being applied.
	wait := tick
	if waits {
		wait = min(wait, next.Sub(o.stamp()).Std())
	}
	if wait > 0 {
		timer.Reset(wait)
	}
	return wait <= 0
}
