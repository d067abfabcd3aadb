package cluster

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
)

// awaitMark waits until a copy of the node's log would be noticed.
func (n *node) awaitMark() {
	waitFor(n.t, "the log to be marked", func() bool {
		marks, _ := filepath.Glob(filepath.Join(n.folder.File(datadir.LogName), "born-*"))
		return len(marks) == 1 && n.folder.CopyEvidence() == ""
	})
}

// rsyncOfLog puts back every file of the log with its old time, and leaves the marker, which has not changed.
func rsyncOfLog(t *testing.T, n *node) (putBack func()) {
	folder, written, saved := n.folder.File(datadir.LogName), time.Now(), map[string][]byte{}
	files := func() []string {
		paths, err := filepath.Glob(filepath.Join(folder, "*"))
		must(t, err)
		return slices.DeleteFunc(paths, func(path string) bool { return strings.HasPrefix(filepath.Base(path), "born-") })
	}
	for _, path := range files() {
		content, err := os.ReadFile(path)
		must(t, err)
		saved[path] = content
	}
	return func() {
		for _, path := range files() {
			must(t, os.Remove(path))
		}
		for path, content := range saved {
			must(t, errors.Join(os.WriteFile(path, content, 0o600), os.Chtimes(path, written, written)))
		}
	}
}

func TestOldCopyElectsNobodyWhileTheOnlyWitnessIsAway(t *testing.T) {
	t.Parallel()
	for name, keep := range map[string]func(*testing.T, *node) (putBack func()){
		"the folder":                           func(t *testing.T, n *node) func() { return copyOf(t, n.config.DataDir) },
		"the files that differ, as rsync does": rsyncOfLog,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := launch(t, 3)
			holder, victim, behind := nodes[0], nodes[1], nodes[2]
			queue, bodies := holder.createQueue(), numbered("a", 10)
			victim.awaitMark()
			behind.halt()
			must(t, victim.Barrier(t.Context()))
			victim.halt()
			putBack := keep(t, victim)
			startAll(victim)
			must(t, holder.send(queue, bodies))
			holder.halt()
			victim.halt()

			// These two are a majority, neither has the messages, and neither knows that.
			putBack()
			behind.start()
			victim.start()
			victim.awaitObstacle("is a copy")
			if victim.monitor.Elections.MayElect(consensus.LogEnd{math.MaxUint64, math.MaxUint64}) {
				t.Fatal("the copy would vote")
			}

			// The witness may or may not have a mark that makes the copy repair itself.
			startAll(holder)
			expectContents(queue, bodies, holder, behind)
		})
	}
}

func TestClusterThatWasMovedWholeStartsAndThenSparesANode(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	queue, bodies := nodes[0].createQueue(), numbered("a", 10)
	must(t, nodes[0].send(queue, bodies))
	for _, n := range nodes {
		n.awaitMark()
	}
	for _, n := range nodes {
		n.halt()
		copyOf(t, n.config.DataDir)()
		if n.folder.CopyEvidence() == "" {
			t.Fatal("the copy was not noticed")
		}
	}
	startAll(nodes...)
	for _, n := range nodes {
		n.awaitMark()
	}
	for _, n := range nodes {
		n.halt()
	}

	// An operator vouches for the second move of one folder.
	copyOf(t, nodes[0].config.DataDir)()
	must(t, os.Remove(nodes[0].folder.CopyEvidence()))
	startAll(nodes[:2]...)
	expectContents(queue, bodies, nodes[:2]...)
}

func TestOldCopyOfAReplicaIsNotTakenForTheMostAdvanced(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west", "west", "west")
	east, holder, victim, behind := nodes[0], nodes[1], nodes[2], nodes[3]
	queue, bodies := east.createQueue(), numbered("a", 5)
	must(t, east.regions.MaxLag.Set(t.Context(), 0))
	victim.awaitMark()
	behind.halt()
	victim.halt()
	putBack := copyOf(t, victim.config.DataDir)
	startAll(victim)
	must(t, east.send(queue, bodies))
	for _, n := range []*node{east, holder, victim} {
		n.halt()
	}

	putBack()
	behind.start()
	victim.start()
	eventually(t, "the promotion to be refused for the copy", func() error {
		err := behind.regions.Takeover.Force(t.Context(), "west")
		if err == nil {
			t.Fatal("a region was promoted without the only node that has the messages")
		} else if strings.Contains(err.Error(), "is a copy") {
			return nil
		}
		return err
	})
}
