package cluster

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

// Observer hears what the log does. Its methods never run at the same time as each other or as a
// command's callback. They may call Submit and View, and must not wait for the cluster.
type Observer interface {
	// Applied is called for every entry, in log order, after its bodies are stored and its commands'
	// callbacks have run. The stream is the current one. A restart repeats entries, and a snapshot install skips some.
	Applied(s *Stream, effects *fsm.Effects)
	// StreamEnded is called after the stream's pending commands have failed.
	StreamEnded(s *Stream)
}

// Observe adds an observer, from the next entry on.
func (c *Cluster) Observe(observer Observer) {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	c.observers = append(c.observers, observer)
}

// applier is the Raft library's view of the state machine. The library calls it from one goroutine.
type applier struct{ *Cluster }

func (a applier) Apply(entry *raft.Log) any {
	if a.Err() != nil {
		return nil
	}
	if !a.awaitRelease(entry.Index) {
		// No later entry or snapshot may build on the gap.
		a.failure.CompareAndSwap(nil, &errClosed)
		return nil
	}
	if !a.regions.hold.hides() {
		a.transport.Committed(entry.Index, entry.Term)
	}
	a.workload.applying.Store(true)
	defer a.workload.applying.Store(false)
	if err := a.apply(entry); err != nil {
		a.fail(fmt.Errorf("applying entry %d: %w", entry.Index, err))
		// A failure during Close is not recorded by fail, yet no later entry or snapshot may build on it.
		a.failure.CompareAndSwap(nil, &err)
	}
	return nil
}

func (a applier) apply(entry *raft.Log) error {
	a.state.Lock()
	effects, err := a.machine.Apply(entry.Index, entry.Term, entry.Data)
	if err == nil {
		a.bodies.Put(effects.Stored, len(entry.Data))
		a.clock.set(a.machine.Now())
		a.regions.lag.noteEntry(entry.Index, a.machine.Now())
		a.machineVersion.Store(a.machine.Version())
		a.applied.Store(entry.Index)
		a.freezeIfAsked()
	}
	a.state.Unlock()
	if err != nil {
		return withRemedy(err)
	}
	if err := a.folder.raiseVersion(a.machine.Version()); err != nil {
		return err
	}
	a.maxLag()
	if err := a.announce(effects); err != nil {
		return err
	}
	return a.bodies.Free(effects.Freed)
}

func (a applier) announce(effects *fsm.Effects) error {
	a.announcing.Lock()
	defer a.announcing.Unlock()
	stream := a.Stream()
	for _, registration := range effects.Registered {
		if stream.adopt(registration) {
			a.standing.noteRegistered()
		}
	}
	if err := stream.complete(effects.Outcomes); err != nil {
		return err
	}
	for _, observer := range a.observers {
		observer.Applied(stream, effects)
	}
	if epoch := stream.Epoch(); epoch != 0 && slices.Contains(effects.Ended, epoch) {
		a.replaceStream(stream, "its lease ended")
	}
	return nil
}

// StoreConfiguration makes the library count a change of membership as applied, so that a snapshot can follow it.
func (a applier) StoreConfiguration(index uint64, _ raft.Configuration) {
	if a.Err() != nil {
		return
	}
	a.applied.Store(index)
	if !a.regions.hold.hides() {
		a.regions.hold.release(index)
	}
}

func (a applier) Snapshot() (raft.FSMSnapshot, error) {
	if err := a.Err(); err != nil {
		return nil, err
	}
	if a.regions.hold.hides() {
		// A node takes all that is in a snapshot as released.
		return nil, errors.New("the state has entries that wait for the secondary")
	}
	a.state.Lock()
	state := a.machine.Snapshot()
	a.state.Unlock()
	capture, err := a.bodies.Capture(state, a.snapshots)
	if err != nil {
		a.fail(err)
		return nil, err
	}
	capture.Replicated = len(votersOf(a.members())) > 1
	return capture, nil
}

// Restore follows an install. The snapshot's files are already in the store, so the stream of them goes unread.
func (a applier) Restore(io.ReadCloser) error {
	if err := a.loadSnapshot(); err != nil {
		a.fail(err)
		a.failure.CompareAndSwap(nil, &err)
		return err
	}
	a.logger.Info("caught up from the leader's snapshot", "index", a.applied.Load())
	a.metrics.installs.Inc()
	a.endStream(a.Stream(), "a snapshot was installed")
	return nil
}

// loadSnapshot makes the state, the bodies and the log agree with the newest snapshot, or with none.
func (c *Cluster) loadSnapshot() error {
	var meta raft.SnapshotMeta
	snapshot := c.snapshots.Latest()
	if snapshot != nil {
		defer snapshot.Release()
		meta = snapshot.Meta()
	}
	if err := c.log.Align(meta.Index, meta.Term); err != nil {
		return err
	}
	machine, err := c.bodies.Restore(snapshot)
	if err != nil {
		return err
	}
	if err := c.folder.raiseVersion(machine.Version()); err != nil {
		return err
	}
	c.state.Lock()
	defer c.state.Unlock()
	c.machine, c.comparison.requested = machine, machine.ClusterValue(checkKey)
	c.clock.set(machine.Now())
	c.machineVersion.Store(machine.Version())
	c.applied.Store(meta.Index)
	return nil
}
