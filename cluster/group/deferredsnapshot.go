package group

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
)

// deferredSnapshot is a snapshot of a state that the applier has yet to reach. It implements raft.FSMSnapshot.
// The library persists it on a goroutine of its own, which can wait for as long as the gate does.
type deferredSnapshot struct {
	life context.Context
	// index is the entry after which the state must be captured.
	index uint64

	// once lets either resolve or Release come first. resolved is closed when captured and err are set.
	once     sync.Once
	resolved chan struct{}
	captured raft.FSMSnapshot
	err      error
}

func newDeferredSnapshot(life context.Context, index uint64) *deferredSnapshot {
	return &deferredSnapshot{life: life, index: index, resolved: make(chan struct{})}
}

// resolve calls capture, unless the library has given the snapshot up.
func (d *deferredSnapshot) resolve(capture func() (raft.FSMSnapshot, error)) {
	d.once.Do(func() {
		d.captured, d.err = capture()
		close(d.resolved)
	})
}

func (d *deferredSnapshot) Persist(sink raft.SnapshotSink) error {
	select {
	case <-d.resolved:
	case <-d.life.Done():
		return d.life.Err()
	}
	if d.err != nil {
		return d.err
	}
	return d.captured.Persist(sink)
}

func (d *deferredSnapshot) Release() {
	d.once.Do(func() {})
	if d.captured != nil {
		d.captured.Release()
	}
}
