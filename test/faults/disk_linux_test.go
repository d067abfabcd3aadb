package faults

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"raftbus/test/faults/disk"
)

// triggerLimit is how long a fault waits for the operation that it is meant for.
const triggerLimit = 2 * time.Second

// powerCut kills the nodes and drops, or tears, what they have not synced.
func (r *run) powerCut(nodes ...*node) {
	killTogether(nodes...)
	for _, n := range nodes {
		tear := pick(r, nil, rand.New(rand.NewPCG(r.random.Uint64(), 0)))
		r.log.Info("cutting the power", "node", n.name, "torn", tear != nil)
		r.must(n.disk.PowerCut(tear))
	}
}

// trap gives the verdict on the matching operations of a node, after letting some pass.
// The function that it returns waits for the first, and marks the fault as missed if none comes.
func (r *run) trap(n *node, pass int, verdict disk.Verdict, matches func(disk.Operation) bool) (await func()) {
	sprung := make(chan struct{})
	n.mayStop = true
	n.disk.SetRule(func(operation disk.Operation) disk.Verdict {
		if !matches(operation) {
			return disk.Verdict{}
		}
		if pass--; pass >= 0 {
			return disk.Verdict{}
		} else if pass == -1 {
			r.log.Info("trapped", "node", n.name, "operation", operation, "verdict", verdict)
			close(sprung)
		}
		return verdict
	})
	return func() {
		select {
		case <-sprung:
		case <-time.After(triggerLimit):
			r.missed = true
		}
	}
}

func within(folders ...string) func(disk.Operation) bool {
	return func(operation disk.Operation) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(operation.Path, "data/"+folder) })
	}
}

func ofKind(kinds ...disk.Kind) func(disk.Operation) bool {
	return func(operation disk.Operation) bool { return slices.Contains(kinds, operation.Kind) }
}

var crash = disk.Verdict{Crash: true}

// afterCrash takes the power too, half of the time.
func (r *run) afterCrash(n *node) {
	if n.kill(); pick(r, true, false) {
		r.powerCut(n)
	}
}

// crashInAppend also falls between an entry's commit and its replies.
func crashInAppend(r *run) {
	n := r.anyNode()
	r.trap(n, r.random.IntN(12), crash, within("log"))()
	r.afterCrash(n)
}

func crashInSnapshot(r *run) {
	n := r.anyNode()
	await := r.trap(n, r.random.IntN(36), crash, within("snapshots", "bodies"))
	r.flood(r.except(n)[0], snapshotBytes)
	await()
	r.afterCrash(n)
}

// crashInCompaction strikes once a new snapshot has replaced the old, while the log is trimmed or Pebble's tables are merged.
func crashInCompaction(r *run) {
	n := r.anyNode()
	replaced := false
	await := r.trap(n, r.random.IntN(16), crash, func(operation disk.Operation) bool {
		replaced = replaced || (operation.Kind == disk.Remove && within("snapshots")(operation))
		return replaced && within("log", "bodies")(operation)
	})
	r.flood(r.except(n)[0], snapshotBytes)
	await()
	r.afterCrash(n)
}

// crashInInstall strikes a node that gets the leader's snapshot, because it is new or far behind.
func crashInInstall(r *run) {
	n := r.follower()
	if n.kill(); pick(r, true, false) {
		r.outrun(n)
	} else {
		r.flood(r.except(n)[0], snapshotBytes)
		n.wipe()
	}
	n.start()
	receiving := false
	r.trap(n, r.random.IntN(50), crash, func(operation disk.Operation) bool {
		receiving = receiving || (operation.Kind == disk.Create && within("snapshots/")(operation))
		return receiving
	})()
	r.afterCrash(n)
}

func crashInStart(r *run) {
	n := r.anyNode()
	r.afterCrash(n)
	await := r.trap(n, r.random.IntN(60), crash, within(""))
	n.start()
	n.mayStop = true
	await()
	r.afterCrash(n)
}

// crashThenPowerCut leaves a write or a rename in the page cache. The restarted node finds it there,
// and must sync it before it builds on it.
func crashThenPowerCut(r *run) {
	n, folder := r.anyNode(), pick(r, "log", "snapshots")
	await := r.trap(n, 0, crash, func(operation disk.Operation) bool {
		return operation.Kind == disk.Sync && (operation.Path == "data/"+folder || (folder == "log" && within("log")(operation)))
	})
	r.flood(r.except(n)[0], snapshotBytes)
	await()
	n.kill()
	unsynced := map[string]bool{"data": true, "data/log": true, "data/snapshots": true}
	n.disk.SetRule(func(operation disk.Operation) disk.Verdict {
		if operation.Kind == disk.Sync {
			delete(unsynced, operation.Path)
		} else if operation.Kind == disk.Write && len(unsynced) > 0 {
			r.history.Report("I1", "%s wrote %s before it had synced %v", n.name, operation.Path, slices.Sorted(maps.Keys(unsynced)))
			clear(unsynced)
		}
		return disk.Verdict{}
	})
	r.awaitService(r.nodes()...)
	r.powerCut(r.nodes()...)
}

// powerCutBeforeLeaderSyncs leaves the leader's newest entries on one follower alone, and has the other two
// nodes go on without that one. If the leader had counted its own copy, acknowledged writes are now lost.
func powerCutBeforeLeaderSyncs(r *run) {
	leader := r.leader()
	stale := pick(r, r.except(leader)...)
	stale.kill()
	ahead := r.except(leader, stale)
	r.awaitService(r.except(stale)...)
	r.trap(leader, 0, hang, func(operation disk.Operation) bool { return operation.Kind == disk.Sync && within("log/")(operation) })()
	r.hold(300*time.Millisecond, 600*time.Millisecond)
	killTogether(r.except(stale)...)
	r.must(leader.disk.PowerCut(nil))
	leader.disk.SetRule(nil)
	r.awaitService(r.except(ahead[0])...)
}

// failDisk fails operations until the node has had time to stop. The others must go on.
func (r *run) failDisk(errno syscall.Errno, matches func(disk.Operation) bool) *node {
	n := r.anyNode()
	r.trap(n, r.random.IntN(8), disk.Verdict{Errno: errno}, matches)()
	r.awaitService(r.except(n)...)
	r.hold(0, 500*time.Millisecond)
	n.kill()
	return n
}

func diskFull(r *run) {
	r.failDisk(syscall.ENOSPC, ofKind(disk.Create, disk.Write, disk.Resize, disk.Link))
}

// syncError loses the pages that failed, as Linux does.
func syncError(r *run) { r.powerCut(r.failDisk(syscall.EIO, ofKind(disk.Sync))) }

var hang = disk.Verdict{Hang: true}

func diskStall(r *run) {
	r.trap(r.anyNode(), 0, hang, pick(r, ofKind(disk.Sync), within("")))()
	r.hold(300*time.Millisecond, 1500*time.Millisecond)
}

// diskHang never ends, so the others must get on without the node, even if it leads.
func diskHang(r *run) {
	n := r.anyNode()
	r.trap(n, 0, hang, within(""))()
	r.awaitService(r.except(n)...)
	r.powerCut(n)
}
