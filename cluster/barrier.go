package cluster

import (
	"context"
	"sync"
	"time"

	"raftbus/fsm"
)

// barriers lets all the reads that wait at one moment share a no-op.
type barriers struct {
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

// Barrier returns once View reflects every write that was acknowledged, on any node, before the call.
// Without a quorum it fails with ErrUnavailable after Config.PendingTimeout.
func (c *Cluster) Barrier(ctx context.Context) error {
	timeout := time.NewTimer(c.config.PendingTimeout)
	defer timeout.Stop()
	for {
		shared := c.joinBarrier()
		select {
		case <-shared.passed:
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout.C:
			return c.unavailable()
		}
		// A no-op is safe to repeat, so the end of a stream is no reason to fail.
		if shared.err == nil || c.running.Err() != nil {
			return shared.err
		}
	}
}

func (c *Cluster) joinBarrier() *barrier {
	c.barriers.mutex.Lock()
	defer c.barriers.mutex.Unlock()
	if c.barriers.next == nil {
		c.barriers.next = &barrier{passed: make(chan struct{})}
	}
	shared := c.barriers.next
	if !c.barriers.inFlight {
		c.launchBarrier()
	}
	return shared
}

// launchBarrier needs the barriers' mutex.
func (c *Cluster) launchBarrier() {
	launched := c.barriers.next
	c.barriers.next, c.barriers.inFlight = nil, launched != nil
	if launched == nil {
		return
	}
	c.Stream().Submit(&fsm.Noop{}, func(_ fsm.Result, err error) {
		launched.err = err
		close(launched.passed)
		c.barriers.mutex.Lock()
		defer c.barriers.mutex.Unlock()
		c.launchBarrier()
	})
}
