package group

import (
	"context"
	"sync"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// barriers makes reads linearizable. All the reads that wait at one moment share a no-op in the stream.
type barriers struct {
	env     host.Env
	raft    *consensus.Raft
	calls   *control.Client
	state   *State
	streams *streams
	timeout time.Duration

	mutex    sync.Mutex
	inFlight bool
	// next gathers the reads that began after the no-op in flight was submitted, and so cannot use it.
	next *barrier
}

type barrier struct {
	// err is set before passed closes.
	passed chan struct{}
	err    error
}

func (b *barriers) pass(ctx context.Context) error {
	timeout := time.NewTimer(b.timeout)
	defer timeout.Stop()
	for {
		shared := b.join()
		select {
		case <-shared.passed:
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout.C:
			return b.streams.unavailable()
		}
		// A no-op is safe to repeat, so the end of a stream is no reason to fail.
		if shared.err == nil || b.env.Life.Stopping() {
			return shared.err
		}
	}
}

func (b *barriers) join() *barrier {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.next == nil {
		b.next = &barrier{passed: make(chan struct{})}
	}
	shared := b.next
	if !b.inFlight {
		b.launch()
	}
	return shared
}

// launch needs the mutex.
func (b *barriers) launch() {
	launched := b.next
	b.next, b.inFlight = nil, launched != nil
	if launched == nil {
		return
	}
	b.streams.current.Load().Submit(&fsm.Noop{}, func(_ fsm.Result, err error) {
		launched.err = err
		close(launched.passed)
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.launch()
	})
}

// catchUp needs no entry. A node acknowledges a write only after applying it. So once this node has applied
// as much as every voter had, it has every write that was acknowledged before the call. That needs an answer
// from all of them, since a silent voter, or one that is replaying its log, may have acknowledged more.
func (b *barriers) catchUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, wait.Tick)
	defer cancel()
	var furthest uint64
	answers := b.calls.DescribeEach(ctx, wait.Tick, b.raft.Members().Voters())
	for _, answer := range answers {
		if answer.Err != nil || !answer.Result.Healthy {
			return false
		}
		furthest = max(furthest, answer.Result.Applied)
	}
	return len(answers) > 0 && wait.Until(ctx, func() bool { return b.state.Applied() >= furthest })
}
