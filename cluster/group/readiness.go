package group

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
)

// Readiness knows whether this replica keeps up with the leader.
type Readiness struct {
	env      host.Env
	raft     *consensus.Raft
	state    *State
	workload workload

	mutex sync.Mutex
	// registered means that this process has applied an entry of its own, so its state is no longer a replay.
	registered bool
	// current is the latest moment as of which the node has everything that a leader had applied.
	current time.Time
	// goal is an index that the leader had applied at goalTime, and that the node is working toward.
	goal     uint64
	goalTime time.Time
	// leaderIndex is what the leader last said that it had applied, at leaderHeard.
	leaderIndex uint64
	leaderHeard time.Time
}

// Ready is nil while the replica is caught up, also through a short election. Otherwise it says why not.
func (r *Readiness) Ready() error {
	if err := r.env.Life.Live(); err != nil {
		return err
	}
	r.mutex.Lock()
	registered, behind := r.registered, time.Since(r.current)
	r.mutex.Unlock()
	switch {
	case !registered:
		return errors.New("waiting for this node's first commit")
	case behind < r.env.LeaseLimit():
		return nil
	case errors.Is(r.unavailable(), ErrBusy):
		return fmt.Errorf("%w: this node was last up to date %s ago", ErrBusy, behind.Round(time.Second))
	}
	return fmt.Errorf("this node was last up to date with a leader %s ago", behind.Round(time.Second))
}

// HasRegistered reports whether this process has applied an entry of its own. Until then its state is a replay.
func (r *Readiness) HasRegistered() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.registered
}

// Lag counts the entries that the leader was last heard to have applied, and this node has not.
func (r *Readiness) Lag() uint64 {
	applied := r.state.Applied()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return max(r.leaderIndex, applied) - applied
}

func (r *Readiness) noteRegistered() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.registered, r.current = true, time.Now()
}

// noteLeaderAt compares in time and not in entries, since under load a node is always a few entries behind.
func (r *Readiness) noteLeaderAt(leaderIndex uint64) {
	now, applied := time.Now(), r.state.Applied()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.leaderIndex, r.leaderHeard = leaderIndex, now
	if applied < r.goal {
		return
	}
	if applied >= leaderIndex {
		r.current = now
	} else if r.goalTime.After(r.current) {
		r.current = r.goalTime
	}
	r.goal, r.goalTime = leaderIndex, now
}

// stallPerTick is how much the tick that has just passed counts toward Options.PendingTimeout.
func (r *Readiness) stallPerTick() time.Duration {
	r.mutex.Lock()
	leaderIndex, heardLately := r.leaderIndex, time.Since(r.leaderHeard) < r.env.SilenceLimit()
	r.mutex.Unlock()
	if r.workload.sample(r.state.Applied(), leaderIndex, heardLately) {
		return wait.Tick / busyPatience
	}
	return wait.Tick
}

// unavailable is why a command or a barrier has not finished: ErrBusy, or else plain ErrUnavailable.
func (r *Readiness) unavailable() error {
	if r.workload.busyTicks.Load() > 0 && !r.env.Life.Stopping() && r.raft.Leader().ID != "" {
		return ErrBusy
	}
	return ErrUnavailable
}
