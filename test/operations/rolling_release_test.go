//go:build upgrade

package operations

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"raftbus/test/harness"
)

const thisBuild = ""

// rollingUpgrade is a cluster under load whose nodes move between the release and this build.
type rollingUpgrade struct {
	*harness.Cluster
	t       *testing.T
	release string
	load    *load
	stored  []*everyKind
}

func TestReleaseUpgradesRollsBackAndFinalizes(t *testing.T) {
	u := &rollingUpgrade{t: t, release: harness.Release(t, "")}
	u.Cluster = harness.New(t, harness.Options{
		Program: u.release, Entities: entities, Flags: []string{"--snapshot-log-bytes", "262144", "--drain-timeout", "2s"},
	})
	// Each direction is taken with both log stores.
	u.Nodes[1].Flags = append(u.Nodes[1].Flags, "--log-store", "wal")
	u.StartAll()
	u.load = startLoad(t, u.Cluster)
	u.store(u.Nodes[0])

	u.rollTo(thisBuild)
	expect(t, u.Nodes[0].Run("status"), 0, "not finalized", "3 of 3 nodes")
	u.rollTo(u.release)
	u.rollTo(thisBuild)

	missedTheRaise := u.copyFolder(u.Nodes[2])
	expect(t, u.Nodes[0].Run("upgrade", "finalize"), 0, "from 1 to 2")
	u.WaitMetric("raftbus_upgrade_unfinalized", 0)
	u.load.awaitProgress()
	u.expectReleaseShutOut(u.Nodes[2], missedTheRaise)
	u.switchBySnapshot(u.Nodes[0], thisBuild)
	u.store(u.Nodes[0])
	u.awaitEqualHashes()

	u.load.finish()
	for i, state := range u.stored {
		node := u.Nodes[i%len(u.Nodes)]
		state.expectWhole(node)
		state.completeLocked(node)
		state.carryOn(node)
	}
	for _, node := range u.Nodes {
		u.expectNoRepair(node)
	}
}

func (u *rollingUpgrade) store(through *harness.Node) {
	u.stored = append(u.stored, storeEveryKind(u.t, through, fmt.Sprint("set", len(u.stored))))
}

// rollTo moves the nodes to a program one by one. Each then leads, so each build follows the other.
func (u *rollingUpgrade) rollTo(program string) {
	for i, node := range u.Nodes {
		u.t.Logf("moving %s to %s", node.Name, filepath.Base(cmp.Or(program, "this build")))
		if i == 0 {
			// Both others run the other program, so the snapshot is from that one.
			u.switchBySnapshot(node, program)
		} else {
			u.expectNoRepair(node)
			roll(u.load, []*harness.Node{node}, func(node *harness.Node) { node.Program = program })
		}
		harness.Eventually(u.t, node.Name+" to lead", func() error {
			if result := node.Run("node", "transfer-leadership", node.Name); result.Code != 0 {
				return errors.New(result.Stderr)
			}
			return nil
		})
		u.store(node)
		if i == 0 {
			for _, state := range u.stored {
				state.expectWhole(node)
			}
		}
		upgraded := slices.DeleteFunc(slices.Clone(u.Nodes), func(n *harness.Node) bool { return n.Program != thisBuild })
		if len(upgraded) == 1 {
			// That node has only the release to compare with.
			u.awaitEqualHashes()
			expect(u.t, upgraded[0].Run("upgrade", "finalize"), 1, "supports only version 1")
		}
		if status := awaitVoters(u.t, node, 3); status.MachineVersion != 1 {
			u.t.Fatalf("the version rose by itself: %+v", status)
		}
	}
}

// switchBySnapshot keeps a node down until no peer has the entries that it lacks.
func (u *rollingUpgrade) switchBySnapshot(node *harness.Node, program string) {
	u.expectNoRepair(node)
	node.Stop()
	peers := u.Live()
	sendTo(u.t, peers[0], "kept", text("after the stop"))
	missed := peers[0].Metric("raftbus_applied_index")
	filler, err := peers[0].Client().NewSender("kept", nil)
	harness.Must(u.t, err)
	harness.Eventually(u.t, "the peers to trim their logs", func() error {
		if min(peers[0].Metric("raftbus_log_first_index"), peers[1].Metric("raftbus_log_first_index")) > missed {
			return nil
		}
		return errors.Join(errors.New("they still have the entries"), filler.SendMessage(harness.Context(u.t), text(largeBody[:100_000]), nil))
	})
	node.Program = program
	node.Start()
	node.WaitHealthy()
	if node.Metric("raftbus_snapshot_installs_total") == 0 {
		u.t.Fatalf("%s caught up without a snapshot", node.Name)
	}
	u.load.awaitProgress()
}

// awaitEqualHashes waits until every node has compared its hash of one new state with a peer's. A node reports no hash otherwise.
func (u *rollingUpgrade) awaitEqualHashes() {
	since := uint64(u.Leader().Metric("raftbus_applied_index"))
	harness.Eventually(u.t, "the nodes to compare their states", func() error {
		nodes := awaitVoters(u.t, u.Nodes[0], 3).Nodes
		for _, node := range nodes {
			if node.StateIndex <= since || node.StateIndex != nodes[0].StateIndex {
				return fmt.Errorf("%+v", nodes)
			}
			if node.StateHash != nodes[0].StateHash || node.StateMismatch != "" {
				u.t.Fatalf("the states differ: %+v", nodes)
			}
		}
		return nil
	})
}

// expectNoRepair keeps a node from hiding a wrong state by replacing it.
func (u *rollingUpgrade) expectNoRepair(node *harness.Node) {
	if node.Metric("raftbus_state_mismatches_total")+node.Metric("raftbus_set_aside_folders") > 0 || strings.Contains(node.Log(), "level=ERROR") {
		u.t.Fatalf("%s has met a fault:\n%s", node.Name, node.Log())
	}
}

func (u *rollingUpgrade) copyFolder(node *harness.Node) (copied string) {
	copied = filepath.Join(u.t.TempDir(), node.Name)
	roll(u.load, []*harness.Node{node}, func(node *harness.Node) { harness.Must(u.t, os.CopyFS(copied, os.DirFS(node.Dir))) })
	awaitVoters(u.t, node, 3)
	return copied
}

// expectReleaseShutOut tries the release on a finalized folder, on one from before, on an empty one, and on a backup.
func (u *rollingUpgrade) expectReleaseShutOut(node *harness.Node, missedTheRaise string) {
	t, own := u.t, node.Dir
	backup, target := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "restored")
	expect(t, node.Run("backup", backup), 0)
	expect(t, harness.SpawnProgram(t, u.release, "restore", backup, "--data", target).Result(), 1, "newer release")
	if _, err := os.Stat(target); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("the refused restore left its folder: %v", err)
	}

	node.Stop()
	untouched := fingerprint(t, own)
	node.Program = u.release
	node.Start()
	expect(t, node.Process().Result(), 1, "newer release")
	expect(t, harness.SpawnProgram(t, u.release, "export", "--data", own).Result(), 1, "newer release")
	expect(t, harness.SpawnProgram(t, u.release, "node", "recover", "--data", own, "--yes").Result(), 1, "newer release")
	if fingerprint(t, own) != untouched {
		t.Fatal("the release changed a folder that it refused")
	}

	before, err := u.Nodes[0].Status()
	harness.Must(t, err)
	for _, node.Dir = range []string{missedTheRaise, t.TempDir()} {
		node.Start()
		node.Process().WaitOutput("cluster is at machine version 2.*run a newer release")
		u.load.awaitProgress()
		node.Stop()
	}
	node.Dir, node.Program = own, thisBuild
	node.Restart()
	if after := awaitVoters(t, node, 3); after.MachineVersion != 2 || after.Nodes[2].ID != before.Nodes[2].ID {
		t.Fatalf("before %+v, after %+v", before, after)
	}
}
