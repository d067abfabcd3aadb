package cluster

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/cluster/geo"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// lowDisksKey is the cluster value that lists the ids of the nodes whose disks are nearly full.
const lowDisksKey = "low-disks"

// diskWatcher tells the cluster when this node's disk is low, and refuses sends while any voter's is.
type diskWatcher struct {
	env    host.Env
	config Config
	group  *group.Group
	maxLag *geo.MaxLag

	// low is about this node's disk, and reserve is the free space below which it is.
	low     atomic.Bool
	reserve atomic.Int64
	// refusal is set while any voter's disk is low.
	refusal atomic.Pointer[model.Error]
	// reporting is set while a command from here is under way.
	reporting atomic.Bool
}

func (d *diskWatcher) room() int64 {
	usage, err := d.config.measureDisk()
	if err != nil {
		return math.MaxInt64
	}
	return int64(usage.AvailBytes) - d.reserve.Load()
}

func (c Config) measureDisk() (vfs.DiskUsage, error) {
	if c.diskUsage != nil {
		return c.diskUsage(c.DataDir)
	}
	return vfs.Default.GetDiskUsage(c.DataDir)
}

func mebibytes(size int64) string { return fmt.Sprintf("%d MiB", size>>20) }

// workingRoom is what any node needs: the log between two snapshots with its tail, and the bodies that are still in memory.
func (c Config) workingRoom() int64 { return 2*c.SnapshotLogBytes + 64<<20 }

// neededReserve is the room that draining the backlog takes before it gives any back.
func (d *diskWatcher) neededReserve(diskBytes int64) int64 {
	snapshotBytes := d.group.Raft.LatestSnapshot().AllBytes
	// The log may grow by a snapshot's cost, and the next snapshot is written beside the last.
	snapshot := 3 * d.group.Snapshots.Cost()
	// Bodies are compacted once half have gone, while the last snapshot pins the old files.
	compaction := max(snapshotBytes, d.group.Bodies.DiskBytes()) / 2
	underWay := min(diskBytes/20, 1<<30)
	return d.config.workingRoom() + snapshot + compaction + underWay + d.config.KeepFreeBytes
}

func (d *diskWatcher) run(ctx context.Context) {
	for {
		if usage, err := d.config.measureDisk(); err != nil {
			d.env.Log.WarnRarely("cannot measure the free disk space", "error", err)
		} else {
			d.noteFreeSpace(int64(usage.AvailBytes), d.neededReserve(int64(usage.TotalBytes)))
		}
		d.shareLowDisks()
		if !wait.Beat(ctx, wait.Tick) {
			return
		}
	}
}

func (d *diskWatcher) noteFreeSpace(free, reserve int64) {
	d.reserve.Store(reserve)
	// The gap keeps sends from starting and stopping with every file that comes and goes.
	const gap = 16 << 20
	if free < reserve && !d.low.Swap(true) {
		d.env.Log.Error("the disk is nearly full", "folder", d.config.DataDir, "free", mebibytes(free), "reserve", mebibytes(reserve))
	} else if free >= reserve+gap && d.low.Swap(false) {
		d.env.Log.Info("the disk has room again", "free", mebibytes(free))
	}
}

func (d *diskWatcher) shareLowDisks() {
	var stored []byte
	var leases []fsm.Lease
	var inForce string
	raft := d.group.Raft
	d.group.View(func(machine *fsm.Machine) {
		inForce = machine.DiskFull()
		stored = machine.ClusterValue(lowDisksKey)
		if stored != nil {
			leases = machine.Leases()
		}
	})
	listed := strings.Fields(string(stored))
	var ids, names []string
	for _, node := range raft.Members() {
		low, running := d.low.Load(), true
		if node.ID != raft.ID {
			// A node that is down writes nothing, and must not stop the others.
			low = slices.Contains(listed, node.ID)
			running = slices.ContainsFunc(leases, func(lease fsm.Lease) bool { return lease.Node == node.ID })
		}
		if low {
			ids = append(ids, node.ID)
		}
		// At a maximum lag of 0, replicas that stop would hold up receives too.
		if low && running && (node.Voter || d.maxLag.IsZero()) {
			names = append(names, node.Name)
		}
	}
	var refusal *model.Error
	full := strings.Join(names, " and ")
	if len(names) > 0 {
		refusal = fsm.DiskFullError(full)
	}
	d.refusal.Store(refusal)
	if full != inForce && d.group.MachineVersion() >= fsm.Version2 && raft.Leads() {
		d.report(&fsm.SetDiskFull{Nodes: full})
	}
	if slices.Contains(listed, raft.ID) != slices.Contains(ids, raft.ID) {
		// If another node changes the list first, the next tick tries again.
		d.report(&fsm.SetClusterValue{Key: lowDisksKey, Value: []byte(strings.Join(ids, " ")), Conditional: true, Expect: stored})
	}
}

func (d *diskWatcher) report(command fsm.Command) {
	if d.group.Readiness.HasRegistered() && d.reporting.CompareAndSwap(false, true) {
		d.group.Stream().Submit(command, func(fsm.Result, error) { d.reporting.Store(false) })
	}
}
