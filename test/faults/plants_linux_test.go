package faults

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// plant is a bug for the checker to catch. It exists only in an overlay of one source file.
type plant struct {
	name, file, sound, broken string
	// logStore is empty for raft-wal.
	logStore string
	// expose is the fault that shows it, and invariant what the checker must then report.
	expose    func(*run)
	invariant string
}

var plants = []plant{
	{
		name: "sync-off", file: "cluster/logstore/segmentfile.go", sound: "return syncData(f.File)", broken: "return nil",
		expose: powerCutAfterWriteBack, invariant: "I1",
	},
	{
		name: "bolt-sync-off", file: "cluster/logstore/bolt.go", sound: "raftboltdb.Options{", broken: "raftboltdb.Options{NoSync: true, ",
		logStore: "bolt", expose: powerCutAfterWriteBack, invariant: "I1",
	},
	{
		name: "leader-counted-before-sync", file: "cluster/consensus/leaderwriter.go",
		sound: "last = request.Entries[count-1].Index", broken: "last = 0",
		expose: powerCutBeforeLeaderSyncs, invariant: "I3",
	},
	{
		name: "ack-before-commit", file: "broker/sender.go", sound: "s.queue.submit(command, buffer, large, finished)",
		broken: "if !numbered && !large { go finished(nil, nil); finished = func(any, error) {} }\ns.queue.submit(command, buffer, large, finished)",
		expose: isolateAndKill, invariant: "I1",
	},
	{
		name: "forwarding-repeats", file: "fsm/machine.go", sound: "case from == nil:\n",
		broken: "case from != nil && number <= from.applied:\nif _, sends := command.(*Send); sends { command.apply(m, from) }\ncase from == nil:\n",
		expose: resetLaggingLink, invariant: "I2",
	},
}

// powerCutAfterWriteBack leaves a sound but old log. Without the write-back there would be none, and the nodes would refuse to start.
func powerCutAfterWriteBack(r *run) {
	killTogether(r.nodes()...)
	for _, n := range r.nodes() {
		r.must(n.disk.WriteBack())
	}
	r.mend()
	killTogether(r.nodes()...)
	for _, n := range r.nodes() {
		r.must(n.disk.PowerCut(nil))
		// By these notes the nodes would notice the loss themselves and stop, before the checker could.
		r.must(os.RemoveAll(filepath.Join(n.data(), "peers.json")))
	}
}

// overlay writes the file for `go build -overlay`.
func (p plant) overlay(t *testing.T) string {
	path := filepath.Join(harness.Root(t), p.file)
	source, err := os.ReadFile(path)
	harness.Must(t, err)
	if count := strings.Count(string(source), p.sound); count != 1 {
		t.Fatalf("%s has %q %d times, so the bug %s can no longer be planted: update it", p.file, p.sound, count, p.name)
	}
	patched := harness.WriteFile(t, "patched.go", strings.Replace(string(source), p.sound, p.broken, 1))
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{path: patched}})
	harness.Must(t, err)
	return harness.WriteFile(t, "overlay.json", string(overlay))
}

// Building with the bugs is slow, and left to TestPlantedBugs.
func TestBugsCanBePlanted(t *testing.T) {
	for _, p := range plants {
		p.overlay(t)
	}
}
