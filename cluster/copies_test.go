package cluster

import (
	"context"
	"errors"
	"os"
	"testing"

	"raftbus/cluster/datadir"
	"raftbus/cluster/directory"
)

// withFolder is a node that knows nothing of its cluster, and has the folder of one namespace.
func withFolder(t *testing.T) (c *copies, record directory.Record, exists func() bool) {
	dataDir, record := t.TempDir(), directory.Record{Name: "billing", ID: datadir.NewID(), State: directory.Ready}
	view, err := loadView(dataDir)
	must(t, errors.Join(err, os.MkdirAll(folderOf(record).Path(dataDir), 0o700)))
	return &copies{config: Config{DataDir: dataDir}, view: view, kept: map[string]*keptCopy{}}, record, func() bool {
		_, err := os.Stat(folderOf(record).Path(dataDir))
		return err == nil
	}
}

func TestATombstoneCountsOnlyWithACurrentDirectory(t *testing.T) {
	t.Parallel()
	c, _, exists := withFolder(t)
	for _, current := range []bool{false, true} {
		c.view.known.Store(&knownCluster{current: current})
		must(t, c.follow(func(string) bool { return true }))
		if exists() == current {
			t.Fatalf("with a directory that is current (%t), the folder exists: %t", current, exists())
		}
	}
}

func TestACopyClosesBeforeAnotherOfItsNameOpens(t *testing.T) {
	t.Parallel()
	c, unlisted, exists := withFolder(t)
	running, stop := context.WithCancelCause(t.Context())
	c.kept[unlisted.ID] = &keptCopy{name: unlisted.Name, stop: stop}
	namesake := directory.Record{Name: unlisted.Name, ID: datadir.NewID(), State: directory.Ready, Nodes: []string{"n1"}}
	known := &knownCluster{current: true, Directory: directory.Directory{Namespaces: []directory.Record{namesake}}}
	known.Self.Name = "n1"
	c.view.known.Store(known)
	must(t, c.follow(func(string) bool { return false }))
	must(t, c.tidyUp(folderOf(unlisted), context.Cause(running)))
	if running.Err() == nil || len(c.kept) != 1 || !exists() {
		t.Errorf("the copy ended with %v, %d are kept, and its folder exists: %t", running.Err(), len(c.kept), exists())
	}
}

func TestTheDirectoryIsCurrentOnlyWhileDefaultKeepsUp(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 2)
	view, err := loadView(t.TempDir())
	must(t, err)
	isCurrent := func() bool { return view.learn(nodes[0].Namespace) == nil && view.latest().current }
	waitFor(t, "a current directory", isCurrent)
	(&Node{view: view, home: new(keeper), copies: &copies{config: Config{DataDir: t.TempDir()}, view: view}}).followDirectory()
	if view.latest().current {
		t.Error("it is current while default is closed")
	}
	waitFor(t, "a current directory again", isCurrent)
	nodes[1].halt()
	waitFor(t, "the directory to count as outdated", func() bool { return !isCurrent() })
}
