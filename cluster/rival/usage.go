package rival

import (
	"context"
	"sync/atomic"
	"time"

	"raftbus/cluster/group"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

// youth is how long after its founding a cluster that clients have used still gives way to a secondary region.
const youth = time.Hour

// Usage knows what clients would lose if this node's cluster stopped. It keeps a copy of what the state
// says, since a handshake must not wait for the state's lock. It is safe for concurrent use.
type Usage struct {
	group *group.Group
	// latest is nil while the state is a replay, which may lack any number of messages.
	latest atomic.Pointer[usage]
}

type usage struct {
	stored  bool
	founded time.Time
}

// NewUsage knows nothing until Watch.Run.
func NewUsage(g *group.Group) *Usage { return &Usage{group: g} }

// run ends once there is nothing more to learn.
func (u *Usage) run(ctx context.Context, rest *wait.Rest) {
	for rest.Beat(ctx, wait.Tick) {
		if u.refresh(); u.Known() && !u.Unused() {
			return
		}
	}
}

func (u *Usage) refresh() {
	if u.group.Readiness.HasRegistered() {
		u.group.View(func(machine *fsm.Machine) {
			u.latest.Store(&usage{stored: machine.HasStored(), founded: machine.Namespace().CreatedAt.Std()})
		})
	}
}

// Known reports whether this process has caught up with its cluster.
func (u *Usage) Known() bool { return u.latest.Load() != nil }

// Unused reports that the cluster is known never to have stored a message.
func (u *Usage) Unused() bool {
	latest := u.latest.Load()
	return latest != nil && !latest.stored
}

func (u *Usage) young() bool {
	latest := u.latest.Load()
	return latest != nil && u.group.Now().Std().Sub(latest.founded) < youth
}
