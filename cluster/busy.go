package cluster

import (
	"errors"
	"sync/atomic"
	"time"
)

// ErrBusy is the kind of ErrUnavailable that a node gives while it has a leader, and the log is being applied too slowly.
var ErrBusy error = busyError{}

type busyError struct{}

func (busyError) Error() string {
	return "the cluster has a leader and its log commits, but the nodes are busy and slow to apply it"
}

func (busyError) Is(target error) bool { return errors.Is(ErrUnavailable, target) }

const (
	// busyPatience is how many times longer than Config.PendingTimeout commands wait on a busy node. To fail
	// them would not stop them from being applied, and their clients would send them again.
	busyPatience = 15
	// busyMemory is how many ticks a node counts as busy after it was last seen to be.
	busyMemory = 4
)

// workload tells a node that waits for entries to be applied from one that waits for a quorum.
type workload struct {
	// applying is set while the applier works on an entry.
	applying atomic.Bool
	// busyTicks is above zero while the node counts as busy.
	busyTicks atomic.Int32
	// applied is the index at the last sample. Only the goroutine that samples uses it.
	applied uint64
}

// sample is called at each tick, and reports whether the node is busy now.
// leaderIndex is how far the leader has come, and counts only if the leader has been heard lately.
func (w *workload) sample(applied, leaderIndex uint64, leaderHeard bool) bool {
	advanced := applied != w.applied
	w.applied = applied
	// A leader proposes nothing more until it has applied what this node has, so its slowness is this node's too.
	leaderIsBehind := leaderIndex < applied
	busy := w.applying.Load() || leaderHeard && (advanced || leaderIsBehind)
	if busy {
		w.busyTicks.Store(busyMemory)
	} else if w.busyTicks.Load() > 0 {
		w.busyTicks.Add(-1)
	}
	return busy
}

// stallPerTick is how much the tick that has just passed counts toward Config.PendingTimeout.
func (c *Cluster) stallPerTick() time.Duration {
	leaderIndex, heard := c.standing.leaderProgress()
	if c.workload.sample(c.applied.Load(), leaderIndex, time.Since(heard) < c.silenceLimit()) {
		return tick / busyPatience
	}
	return tick
}

// unavailable is why a command or a barrier has not finished: ErrBusy, or else plain ErrUnavailable.
func (c *Cluster) unavailable() error {
	if c.workload.busyTicks.Load() > 0 && c.running.Err() == nil && c.leader().id != "" {
		return ErrBusy
	}
	return ErrUnavailable
}
