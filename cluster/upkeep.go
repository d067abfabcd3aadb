package cluster

import (
	"context"
	"fmt"
	"time"

	"raftbus/fsm"
)

// logBytesPerReadyMessage keeps the snapshots of a large backlog to a few percent of the work, and its replay to seconds.
const logBytesPerReadyMessage = 48

// watchProgress ends a stream that is getting nowhere, and stops a node whose disk has hung. A
// leader with a hung disk would otherwise stay leader, since its heartbeats never touch the disk.
func (c *Cluster) watchProgress(ctx context.Context) {
	var write uint64
	var hung time.Duration
	for nextBeat(ctx, tick) {
		if current := c.log.WriteInProgress(); current == 0 || current != write {
			write, hung = current, 0
		} else if hung += tick; hung > 4*c.leaseLimit() {
			c.fail(fmt.Errorf("a write to %s has not finished in %s: check the disk", c.folder.file(logName), hung))
		}
		stream := c.Stream()
		if waited := stream.stall(c.stallPerTick()); waited > c.config.PendingTimeout {
			c.endStream(stream, "none of its commands was applied in time: "+c.unavailable().Error())
		} else if waited == 0 && stream.Epoch() != 0 && c.Ready() != nil {
			// Receivers that only wait submit nothing, and would stay on a node that is cut off for ever.
			stream.Submit(&fsm.Noop{}, nil)
		}
	}
}

// tendLog takes a snapshot when the log has outgrown the state, and deletes the entries behind it.
func (c *Cluster) tendLog(ctx context.Context) {
	var shrunkFrom uint64
	for nextBeat(ctx, tick) {
		if c.raft.Load() == nil {
			continue
		}
		if err := c.snapshotIfDue(ctx); err != nil && ctx.Err() == nil {
			c.throttle.warn("cannot take a snapshot, so the log keeps growing", "error", err)
			pause(ctx, time.Second)
		}
		err := c.trimLog(ctx)
		// The log is shortest just after a snapshot, and an attempt that finds no room must not be repeated at every tick.
		if first, _ := c.log.Bounds(); err == nil && first != shrunkFrom {
			shrunkFrom, err = first, c.shrinkLog()
		}
		if err != nil {
			c.fail(err)
			return
		}
	}
}

// latestSnapshot gives zeros if there is none.
func (c *Cluster) latestSnapshot() (index uint64, stateBytes, allBytes int64) {
	snapshot := c.snapshots.Latest()
	if snapshot == nil {
		return 0, 0, 0
	}
	defer snapshot.Release()
	return snapshot.Meta().Index, snapshot.StateBytes(), snapshot.Meta().Size
}

// snapshotCost is the growth of the log that pays for a snapshot. Bodies are linked, and cost nothing.
// Ready messages take a byte or two each in the state, so they count by their number.
func (c *Cluster) snapshotCost() int64 {
	_, cost, _ := c.latestSnapshot()
	c.View(func(machine *fsm.Machine) { cost += logBytesPerReadyMessage * int64(machine.ReadyMessages()) })
	return cost
}

func (c *Cluster) snapshotIfDue(ctx context.Context) error {
	index := c.snapshots.Index()
	grown := c.log.BytesAfter(index) - c.log.BytesAfter(c.applied.Load())
	if wanted := c.snapshotWanted.Swap(false); !wanted && grown < max(c.config.SnapshotLogBytes, c.snapshotCost()) {
		return nil
	}
	started := time.Now()
	err := await(ctx, c.raft.Load().Snapshot())
	if err == nil {
		c.metrics.snapshots.Observe(time.Since(started).Seconds())
	}
	return err
}

// trimLog keeps a short tail behind the snapshot. For a follower that is in contact it keeps more,
// within a budget: a snapshot that the log has passed by the time it arrives is sent again, without end.
func (c *Cluster) trimLog(ctx context.Context) error {
	index, _, snapshotBytes := c.latestSnapshot()
	if index == 0 {
		return nil
	}
	tail := c.log.Reach(index, c.config.SnapshotLogBytes/4)
	budget := c.log.Reach(index, 16*c.config.SnapshotLogBytes+snapshotBytes)
	keep := min(tail, max(c.transport.Needed(), budget), index+1)
	for {
		more, err := c.log.TrimStep(keep)
		if err != nil || !more || !pause(ctx, 5*time.Millisecond) {
			return err
		}
	}
}

// shrinkLog follows a time when the log was far longer than it will be again: a large backlog, or a follower catching up.
func (c *Cluster) shrinkLog() error {
	const growthStep = 32 << 20
	shrunk, err := c.log.Shrink(c.config.SnapshotLogBytes/2, 4*max(c.config.SnapshotLogBytes, c.snapshotCost())+growthStep)
	if shrunk {
		c.logger.Info("gave the log's unused space back to the disk")
	}
	return err
}
