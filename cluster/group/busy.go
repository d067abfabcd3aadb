package group

import (
	"errors"
	"sync/atomic"
)

// ErrUnavailable means that a command's outcome is unknown, or that a read cannot be made now. Try again.
var ErrUnavailable = errors.New("the cluster is unavailable: a majority of its nodes may be down or unreachable")

// ErrBusy is the kind of ErrUnavailable that a node gives while it has a leader, and the log is being applied too slowly.
var ErrBusy error = busyError{}

type busyError struct{}

func (busyError) Error() string {
	return "the cluster has a leader and its log commits, but the nodes are busy and slow to apply it"
}

func (busyError) Is(target error) bool { return errors.Is(ErrUnavailable, target) }

const (
	// busyPatience is how many times longer than Options.PendingTimeout commands wait on a busy node. To fail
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
