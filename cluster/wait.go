package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// tick paces everything periodic. Long waits are counted in ticks rather than read from a clock,
// so that a process which was itself paused does not blame its peers or its disk.
const tick = 250 * time.Millisecond

// signal wakes one goroutine, without blocking the sender or piling up.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// pause reports false if the context ended first.
func pause(ctx context.Context, span time.Duration) bool {
	select {
	case <-time.After(span):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

var beatOrigin = time.Now()

// nextBeat is pause for periodic work. It ends on a multiple of the period, so that an idle node's
// many loops share a few wake-ups, which are most of the CPU that it uses.
func nextBeat(ctx context.Context, period time.Duration) bool {
	return pause(ctx, period-time.Since(beatOrigin)%period)
}

// pollUntil polls a condition of this node, and reports false if ctx ends first.
func pollUntil(ctx context.Context, holds func() bool) bool {
	for !holds() {
		if !pause(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}

// await waits for a future, which by itself may block forever around a shutdown.
func await(ctx context.Context, future raft.Future) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
