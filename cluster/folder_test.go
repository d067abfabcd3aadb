package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"raftbus/cluster/datadir"
	"raftbus/cluster/offline"
	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/snapshots/durable"
)

func filesIn(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			files[path] = string(content)
		}
		return err
	}))
	return files
}

func replaceIn(t *testing.T, path, old, replacement string) {
	content, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Contains(content, []byte(old)) {
		t.Fatalf("%s does not hold %q", path, old)
	}
	must(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(old), []byte(replacement)), 0o600))
}

func TestLoneNode(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	queue, bodies := n.createQueue(), numbered("a", 10)
	must(t, n.send(queue, bodies))
	if err := failToOpen(n.config); err == nil || !strings.Contains(err.Error(), "another process is using") {
		t.Fatalf("a folder in use gave %v", err)
	}
	n.halt()
	renamed := n.config
	renamed.Name = "n2"
	if err := failToOpen(renamed); !errors.Is(err, ErrConfig) {
		t.Fatalf("another node's folder gave %v", err)
	}
	n.config.Name, n.config.LogStore = "", "bolt"
	startAll(n)
	expectContents(queue, bodies, n)
	if status := n.Status(t.Context()); status.Leader != "n1" || !status.Nodes[0].Healthy || status.Nodes[0].Version != "test" {
		t.Fatalf("%+v", status)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(n.Collectors()...)
	families, err := registry.Gather()
	if err != nil || len(families) == 0 {
		t.Fatalf("%d metrics, %v", len(families), err)
	}
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "raftbus_") {
			t.Error(family.GetName())
		}
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	n.halt()
	must(t, os.Remove(n.folder.File(datadir.LockName)))
	replaceIn(t, n.folder.File(datadir.IdentityName), fmt.Sprintf(`"format":%d`, fsm.SupportedVersion), fmt.Sprintf(`"format":%d`, fsm.SupportedVersion+1))
	before := filesIn(t, n.config.DataDir)
	if err := failToOpen(n.config); !errors.Is(err, fsm.ErrNewerFormat) {
		t.Fatalf("got %v", err)
	}
	if !maps.Equal(before, filesIn(t, n.config.DataDir)) {
		t.Fatal("the folder was changed")
	}
}

func TestRecoveryKeepsADamagedLog(t *testing.T) {
	t.Parallel()
	eachLogStore(t, testRecoveryKeepsADamagedLog)
}

// entriesFile is a pattern for the files that hold a log's entries.
var entriesFile = map[string]string{"bolt": "raft.db", "wal": "*.wal"}

// lastFile is the last in the node's folder to match a pattern.
func (n *node) lastFile(pattern string) string {
	paths, _ := filepath.Glob(n.folder.File(pattern))
	if len(paths) == 0 {
		n.t.Fatalf("there is no %s", pattern)
	}
	return paths[len(paths)-1]
}

func testRecoveryKeepsADamagedLog(t *testing.T, store func(*Config)) {
	n := launch(t, 1, alone, store)[0]
	n.do(&fsm.Initialize{PrimaryKey: "a", SecondaryKey: "b"})
	queue := n.createQueue()
	must(t, n.send(queue, []string{"the damaged one"}))
	must(t, n.send(queue, []string{"beyond the damage"}))
	n.halt()
	replaceIn(t, n.lastFile("log/"+entriesFile[n.config.LogStore]), "the damaged one", "the changed one")
	recovery, err := offline.PlanRecovery(t.Context(), offline.Copy{Path: n.config.DataDir}, nil)
	must(t, err)
	must(t, errors.Join(recovery.Commit(), recovery.Close()))
	kept, _ := filepath.Glob(n.folder.File("damaged-log-*/" + entriesFile[n.config.LogStore]))
	if len(kept) != 1 {
		t.Fatalf("the folder holds the copies %v", kept)
	}
	if content, _ := os.ReadFile(kept[0]); !bytes.Contains(content, []byte("beyond the damage")) {
		t.Error("the entries beyond the damage are gone")
	}
}

func TestDamageNamesTheFile(t *testing.T) {
	t.Parallel()
	remove := func(t *testing.T, path string) { must(t, os.RemoveAll(path)) }
	change := func(t *testing.T, path string) { replaceIn(t, path, "the last one", "the lost one") }
	cutTo := func(size int64) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.Truncate(path, size)) }
	}
	for _, damage := range []struct {
		name, store, path, reported string
		inflict                     func(*testing.T, string)
	}{
		{"changed identity", "wal", "node.json", "node.json", func(t *testing.T, path string) { replaceIn(t, path, "n1", "n7") }},
		{"missing identity", "wal", "node.json", "node.json", remove},
		{"changed entry", "bolt", "log/raft.db", "raft.db", change},
		{"emptied log", "bolt", "log/raft.db", "raft.db", cutTo(0)},
		{"shortened log", "bolt", "log/raft.db", "raft.db", cutTo(16 << 10)},
		{"missing log", "bolt", "log", "raft.db", remove},
		{"missing snapshot", "bolt", "snapshots", "raft.db", remove},
		{"changed entry", "wal", "log/*.wal", "log", change},
		{"emptied log", "wal", "log/*.wal", "log", cutTo(0)},
		{"shortened log", "wal", "log/*.wal", "log", cutTo(16 << 10)},
		{"missing log", "wal", "log", "log", remove},
		{"missing votes", "wal", "log/votes.db", "votes.db", remove},
		{"missing snapshot", "wal", "snapshots", "log", remove},
	} {
		t.Run(damage.name+" on "+damage.store, func(t *testing.T) {
			t.Parallel()
			n := launch(t, 1, alone, smallLog, func(config *Config) { config.LogStore = damage.store })[0]
			queue := n.createQueue()
			sendUntilCompacted(queue, 2, n)
			must(t, n.send(queue, numbered("the last one", 30)))
			n.halt()
			damage.inflict(t, n.lastFile(damage.path))
			err := failToOpen(n.config)
			if found, isDamage := errors.AsType[*durable.DamageError](err); !isDamage || filepath.Base(found.Path) != damage.reported {
				t.Fatalf("got %v", err)
			}
		})
	}
}

func TestFailedWriteStopsTheNode(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	must(t, n.raft.Log.Close())
	if _, err := n.try(&fsm.Noop{}); !errors.Is(err, ErrUnavailable) {
		t.Fatalf("a command that was not stored gave %v", err)
	}
	<-n.Failed()
	if err := n.Live(); err == nil || !strings.Contains(err.Error(), n.folder.File("log")) {
		t.Fatalf("got %v", err)
	}
	must(t, n.Close())
}

func TestDiskFollowsTheBacklog(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone, func(config *Config) { config.SnapshotLogBytes = 4 << 20 })[0]
	queue := n.createQueue()
	const backlog = 160
	must(t, n.send(queue, []string{"kept"}))
	for range backlog {
		n.Stream().SubmitBulk(sendOf(queue, strings.Repeat("x", 200<<10)), nil)
	}
	onDisk := func() int64 { return max(n.raft.LatestSnapshot().AllBytes, n.group.Bodies.DiskBytes()) }
	must(t, n.send(queue, []string{"last"}))
	waitFor(t, "the backlog to reach a snapshot", func() bool { return onDisk() > backlog*150<<10 })
	waitFor(t, "the disk to be freed", func() bool {
		n.do(&fsm.Sweep{Queue: fsm.QueueID{Entity: queue}, Action: model.Purge, From: 2})
		return onDisk() < 1<<20
	})
	n.halt()
	startAll(n)
	expectContents(queue, []string{"kept"}, n)
}

func TestInvalidSettings(t *testing.T) {
	for want, config := range map[string]Config{
		"--data":                 {},
		"--name":                 {DataDir: "d", Name: "a b"},
		"--expect 1":             {DataDir: "d", Listen: "0.0.0.0:7672"},
		"HOST:PORT":              {DataDir: "d", Join: []string{"n1"}, Secrets: []string{secret}},
		"--cluster-advertise":    {DataDir: "d", Advertise: "0.0.0.0:7672"},
		"RAFTBUS_CLUSTER_SECRET": {DataDir: "d", Join: []string{"n1:7672"}},
		"secret 2 has 5":         {DataDir: "d", Secrets: []string{secret, "short"}},
		"--replica needs --join": {DataDir: "d", Replica: true},
		"bolt or wal":            {DataDir: "d", LogStore: "tape"},
	} {
		if err := config.Validate(); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error about %s, got %v", want, err)
		}
	}
}
