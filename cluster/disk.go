package cluster

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
)

// lowDisksKey is the cluster value that lists the ids of the nodes whose disks are nearly full.
const lowDisksKey = "low-disks"

type disk struct {
	// low is about this node's disk, and reserve is the free space below which it is.
	low     atomic.Bool
	reserve atomic.Int64
	// refusal is set while any voter's disk is low.
	refusal atomic.Pointer[fsm.Error]
	// reporting is set while a change to the list is under way.
	reporting atomic.Bool
}

// RoomForSends is nil unless a voter's disk is nearly full, or at a maximum lag of 0 a replica's. It is cheap enough to ask for every send.
func (c *Cluster) RoomForSends() *fsm.Error { return c.disk.refusal.Load() }

// DiskRoom is the free space above the reserve on this node's disk. One that cannot be measured is taken to have room.
func (c *Cluster) DiskRoom() int64 {
	usage, err := c.config.measureDisk(c.folder.path)
	if err != nil {
		return math.MaxInt64
	}
	return int64(usage.AvailBytes) - c.disk.reserve.Load()
}

func (c Config) measureDisk(path string) (vfs.DiskUsage, error) {
	if c.diskUsage != nil {
		return c.diskUsage(path)
	}
	return vfs.Default.GetDiskUsage(path)
}

func mebibytes(size int64) string { return fmt.Sprintf("%d MiB", size>>20) }

// workingRoom is what any node needs: the log between two snapshots with its tail, and the bodies that are still in memory.
func workingRoom(config Config) int64 { return 2*config.SnapshotLogBytes + 64<<20 }

// diskReserve is the room that draining the backlog takes before it gives any back.
func (c *Cluster) diskReserve(diskBytes int64) int64 {
	_, _, snapshotBytes := c.latestSnapshot()
	// The log may grow by a snapshot's cost, and the next snapshot is written beside the last.
	snapshot := 3 * c.snapshotCost()
	// Bodies are compacted once half have gone, while the last snapshot pins the old files.
	compaction := max(snapshotBytes, c.bodies.DiskBytes()) / 2
	underWay := min(diskBytes/20, 1<<30)
	return workingRoom(c.config) + snapshot + compaction + underWay + c.config.KeepFreeBytes
}

// watchDisk tells the cluster when this node's disk is low, and refuses sends while any voter's is.
func (c *Cluster) watchDisk(ctx context.Context) {
	for {
		if usage, err := c.config.measureDisk(c.folder.path); err != nil {
			c.throttle.warn("cannot measure the free disk space", "error", err)
		} else {
			c.noteFreeSpace(int64(usage.AvailBytes), c.diskReserve(int64(usage.TotalBytes)))
		}
		c.shareLowDisks()
		if !nextBeat(ctx, tick) {
			return
		}
	}
}

func (c *Cluster) noteFreeSpace(free, reserve int64) {
	c.disk.reserve.Store(reserve)
	// The gap keeps sends from starting and stopping with every file that comes and goes.
	const gap = 16 << 20
	if free < reserve && !c.disk.low.Swap(true) {
		c.logger.Error("the disk is nearly full", "folder", c.folder.path, "free", mebibytes(free), "reserve", mebibytes(reserve))
	} else if free >= reserve+gap && c.disk.low.Swap(false) {
		c.logger.Info("the disk has room again", "free", mebibytes(free))
	}
}

func (c *Cluster) shareLowDisks() {
	var stored []byte
	var leases []fsm.Lease
	var inForce string
	c.View(func(machine *fsm.Machine) {
		inForce = machine.DiskFull()
		if stored = machine.ClusterValue(lowDisksKey); stored != nil {
			leases = machine.Leases()
		}
	})
	listed := strings.Fields(string(stored))
	var ids, names []string
	for _, node := range c.members() {
		low, running := c.disk.low.Load(), true
		if node.ID != c.NodeID() {
			// A node that is down writes nothing, and must not stop the others.
			low = slices.Contains(listed, node.ID)
			running = slices.ContainsFunc(leases, func(lease fsm.Lease) bool { return lease.Node == node.ID })
		}
		if low {
			ids = append(ids, node.ID)
		}
		// At a maximum lag of 0, replicas that stop would hold up receives too.
		if low && running && (node.Voter || c.regions.hold.maxLag.Load() == 0) {
			names = append(names, node.Name)
		}
	}
	var refusal *fsm.Error
	full := strings.Join(names, " and ")
	if len(names) > 0 {
		refusal = fsm.DiskFullError(full)
	}
	c.disk.refusal.Store(refusal)
	tellsMachine := full != inForce && c.MachineVersion() >= fsm.Version2 && c.Role() == RoleLeader
	if tellsMachine && c.standing.hasRegistered() && c.disk.reporting.CompareAndSwap(false, true) {
		c.Stream().Submit(&fsm.SetDiskFull{Nodes: full}, func(fsm.Result, error) { c.disk.reporting.Store(false) })
	}
	outdated := slices.Contains(listed, c.NodeID()) != slices.Contains(ids, c.NodeID())
	if outdated && c.standing.hasRegistered() && c.disk.reporting.CompareAndSwap(false, true) {
		// If another node changes the list first, the next tick tries again.
		change := &fsm.SetClusterValue{Key: lowDisksKey, Value: []byte(strings.Join(ids, " ")), Conditional: true, Expect: stored}
		c.Stream().Submit(change, func(fsm.Result, error) { c.disk.reporting.Store(false) })
	}
}
