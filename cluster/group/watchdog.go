package group

import (
	"context"
	"fmt"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// watchdog ends the waits that are getting nowhere: a stream's for a quorum, and the log's for its disk.
// It also tells when the group may rest.
type watchdog struct {
	env            host.Env
	raft           *consensus.Raft
	streams        *streams
	readiness      *Readiness
	logPath        string
	pendingTimeout time.Duration

	// write is the log's write that was in progress at the last tick, and hung how long it has been.
	write uint64
	hung  time.Duration
	// seen is the group as of the last tick.
	seen position
}

// position changes whenever anything happens in a group.
type position struct {
	leader          consensus.Leadership
	stored, applied uint64
}

func (w *watchdog) run(ctx context.Context) {
	for wait.Beat(ctx, wait.Tick) {
		w.checkDisk()
		w.checkStream()
		w.checkRest()
	}
}

// checkRest lets the housekeeping pause while the copy is in order and nothing changes.
func (w *watchdog) checkRest() {
	_, stored := w.raft.Log.Bounds()
	now := position{leader: w.raft.Leader(), stored: stored, applied: w.readiness.state.Applied()}
	if now == w.seen && now.leader.ID != "" && w.readiness.Ready() == nil {
		w.env.Rest.NoteQuiet()
	} else {
		w.env.Rest.Stir()
	}
	w.seen = now
}

// checkDisk stops a node whose disk has hung, so that its clients move to another.
func (w *watchdog) checkDisk() {
	current := w.raft.Log.WriteInProgress()
	if current == 0 || current != w.write {
		w.write, w.hung = current, 0
		return
	}
	w.hung += wait.Tick
	if w.hung > 4*w.env.LeaseLimit() {
		w.env.Life.Fail(fmt.Errorf("a write to %s has not finished in %s: check the disk", w.logPath, w.hung))
	}
}

func (w *watchdog) checkStream() {
	stream := w.streams.current.Load()
	waited := stream.stall(w.readiness.stallPerTick())
	if waited > w.pendingTimeout {
		w.streams.end(stream, "none of its commands was applied in time: "+w.readiness.unavailable().Error())
	} else if waited == 0 && stream.Epoch() != 0 && w.readiness.Ready() != nil {
		// Receivers that only wait submit nothing, and would stay on a node that is cut off for ever.
		stream.Submit(&fsm.Noop{}, nil)
	}
}
