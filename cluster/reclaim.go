package cluster

import (
	"context"
	"errors"
	"time"

	"raftbus/fsm"
	"raftbus/snapshots"
)

// reclaimer gives disk space back once half of the stored bytes belong to no message. It looks at
// the files themselves, so it also finds what was freed before a restart.
type reclaimer struct {
	cluster *Cluster
	// worthwhile is the least gain that pays for a round.
	worthwhile int64
	// kept is what the last round could not give back, and freedThen the store's FreedParts before that round.
	kept, freedThen int64
	notBefore       time.Time
}

func (c *Cluster) reclaimBodies(ctx context.Context) {
	r := reclaimer{cluster: c, worthwhile: c.config.SnapshotLogBytes / 4}
	for nextBeat(ctx, time.Second) {
		if c.Ready() != nil || time.Now().Before(r.notBefore) {
			continue
		}
		if err := r.reclaimIfDue(ctx); err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, snapshots.ErrClosed) {
			c.fail(err)
		}
	}
}

// storedBytes counts the latest snapshot too, which has the cached bodies and may keep files that Pebble has replaced.
func (r *reclaimer) storedBytes() int64 {
	_, stateBytes, allBytes := r.cluster.latestSnapshot()
	return max(r.cluster.bodies.FileBytes(), allBytes-stateBytes)
}

func (r *reclaimer) liveBytes() (live int64) {
	r.cluster.View(func(machine *fsm.Machine) { live = machine.LiveBytes() })
	return live
}

func (r *reclaimer) reclaimIfDue(ctx context.Context) error {
	stored, freed := r.storedBytes(), r.cluster.bodies.FreedParts()
	// The machine does not count bodies that are only pinned, nor at version 1 changed properties.
	// The last round has shown how much there is of those, and only a freed part can make it less.
	needed := max(r.liveBytes(), r.kept-(freed-r.freedThen)*fsm.PartSize)
	if needed > stored/2 || stored-needed < r.worthwhile {
		return nil
	}
	started := time.Now()
	finished, err := r.reclaim(ctx)
	if !finished {
		return err
	}
	r.kept, r.freedThen = r.storedBytes(), freed
	// Traffic makes new garbage all the time, and rounds must not take the disk away from it.
	rest := min(4*time.Since(started), 10*time.Second)
	if r.kept > stored-r.worthwhile {
		rest = 20 * time.Since(started)
	}
	r.notBefore = time.Now().Add(rest)
	return nil
}

// reclaim takes a snapshot, which carries out the deletes that have gathered. What that leaves
// takes a compaction, and then another snapshot, since the last one keeps the old files.
func (r *reclaimer) reclaim(ctx context.Context) (finished bool, err error) {
	c := r.cluster
	c.bodies.Tidy()
	if !r.snapshot(ctx) {
		return false, nil
	}
	if err := r.compactIfSparse(ctx); err != nil {
		return false, err
	}
	// Pebble may also have dropped files by itself since the snapshot.
	if r.storedBytes()-c.bodies.FileBytes() < r.worthwhile/2 {
		return true, nil
	}
	return r.snapshot(ctx), nil
}

// compactIfSparse needs half of the files to be garbage. A compaction writes all that stays a
// second time, and the disk's reserve has room for no more than that.
func (r *reclaimer) compactIfSparse(ctx context.Context) error {
	bodies := r.cluster.bodies
	files := bodies.FileBytes()
	most := min(files/2, files-r.worthwhile/2)
	if r.liveBytes() > most+int64(bodies.CacheBytes()) {
		// A backlog that drains in order has left little to gain.
		return nil
	}
	if sparse, err := bodies.HasAtMost(ctx, most); err != nil || !sparse {
		return err
	}
	return bodies.Compact(ctx)
}

// snapshot leaves a failed one to tendLog, which tries again and reports a lasting fault.
func (r *reclaimer) snapshot(ctx context.Context) (taken bool) {
	if await(ctx, r.cluster.raft.Load().Snapshot()) != nil {
		r.cluster.snapshotWanted.Store(true)
		return false
	}
	return true
}
