package faults

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"raftbus/snapshots/durable"
)

// damage harms one file of a stopped node, and then favours that node in an election.
func damage(harm func(r *run, path string)) func(*run) {
	return func(r *run) {
		n := r.anyNode()
		n.kill()
		// Whatever only this node and one other had stored is now on both others.
		r.awaitService(r.except(n)...)
		path := r.chooseFile(n.data())
		r.log.Info("damaging", "file", path)
		harm(r, path)
		r.must(n.disk.WriteBack())
		n.damaged = true
		r.favour(n)
	}
}

// favour restarts a node that is quick to stand, while no other leads.
func (r *run) favour(n *node) {
	others := r.except(n)
	killTogether(others...)
	n.start("--election-timeout", "100ms")
	pick(r, others...).start()
	r.hold(500*time.Millisecond, time.Second)
	n.kill()
}

// chooseFile gives each kind of file the same chance: the log with the votes, the identity, and a snapshot's parts and bodies.
func (r *run) chooseFile(folder string) string {
	sizes := files(folder)
	for {
		pattern := pick(r, "log/*", "log/*", "*.json", "snapshots/*/manifest.json", "snapshots/*/state", "snapshots/*/recent",
			"snapshots/*/bodies/*.sst", "snapshots/*/bodies/*", "bodies/*")
		matching := slices.DeleteFunc(slices.Sorted(maps.Keys(sizes)), func(path string) bool {
			matches, _ := filepath.Match(filepath.Join(folder, pattern), path)
			return !matches || sizes[path] == 0
		})
		if len(matching) > 0 {
			return pick(r, matching...)
		}
	}
}

// used reads a file, less the zeros that were allocated ahead.
func (r *run) used(path string) []byte {
	content, err := os.ReadFile(path)
	r.must(err)
	return content[:max(1, len(bytes.TrimRight(content, "\x00")))]
}

func flipBits(r *run, path string) {
	content := r.used(path)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	r.must(err)
	for range pick(r, 1, 1, 20) {
		at := r.random.IntN(len(content))
		_, err := file.WriteAt([]byte{content[at] ^ 1<<r.random.IntN(8)}, int64(at))
		r.must(err)
	}
	r.must(file.Close())
}

func truncate(r *run, path string) {
	r.must(os.Truncate(path, int64(r.random.IntN(len(r.used(path))))))
}

func remove(r *run, path string) { r.must(os.Remove(path)) }

// copyAside copies a part of a node's data, and lets the node go on. putBack needs the node stopped.
func (r *run) copyAside(n *node, part string) (putBack func()) {
	n.kill()
	live, old := filepath.Join(n.data(), part), filepath.Join(r.folder, "old-copy")
	r.must(os.CopyFS(old, os.DirFS(live)))
	r.mend()
	return func() {
		r.log.Info("putting back an old copy", "folder", live)
		r.must(os.RemoveAll(live))
		r.must(os.Rename(old, live))
		r.must(n.disk.WriteBack())
		n.damaged = true
	}
}

func oldCopy(r *run) {
	n := r.anyNode()
	putBack := r.copyAside(n, pick(r, ".", "log", "snapshots"))
	r.flood(n, snapshotBytes)
	n.kill()
	r.awaitService(r.except(n)...)
	putBack()
	r.favour(n)
}

// oldCopyBesideStaleNode is survivable only because the stale node has seen the other further on than its copy.
func oldCopyBesideStaleNode(r *run) {
	n := r.follower()
	stale := pick(r, r.except(n)...)
	putBack := r.copyAside(n, ".")
	var reached uint64
	var id string
	r.await("I11", "the status of "+n.name, func() error {
		status, err := n.status()
		for _, member := range status.Nodes {
			if member.Name == n.name {
				id, reached = member.ID, member.AppliedIndex
			}
		}
		return err
	})
	r.await("I10", stale.name+" to note how far "+n.name+" has come", func() error {
		var peers struct {
			Marks map[string]struct{ Index uint64 }
		}
		if err := durable.ReadRecord(filepath.Join(stale.data(), "peers.json"), &peers); err != nil || peers.Marks[id].Index < reached {
			return fmt.Errorf("it has noted %v, not %d (error: %v)", peers.Marks[id], reached, err)
		}
		return nil
	})
	r.forgetBesideStaleNode(n, stale, putBack)
}

// crashInRepair strikes a node while it sets its data aside.
func crashInRepair(r *run) {
	n := r.anyNode()
	n.kill()
	flipBits(r, filepath.Join(n.data(), "node.json"))
	r.must(n.disk.WriteBack())
	n.damaged = true
	r.awaitService(r.except(n)...)
	await := r.trap(n, r.random.IntN(24), crash, within(""))
	n.start()
	await()
	r.afterCrash(n)
}
