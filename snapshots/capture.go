package snapshots

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
	"raftbus/snapshots/bodies"
	"raftbus/snapshots/durable"
)

// The files of a snapshot.
const (
	manifestName = "manifest.json"
	stateName    = "state"
	recentName   = "recent"
	tablesName   = "bodies"
)

// Capture is a snapshot in the making. It implements raft.FSMSnapshot.
type Capture struct {
	// Replicated, set before Persist, says that other nodes can replace a table that proves damaged. Without it,
	// new tables are read back from the disk, while the log can still make them anew.
	Replicated bool

	store      *Store
	folder     string
	state      *fsm.Snapshot
	checkpoint *bodies.Checkpoint
}

// Capture pairs a machine's state with its bodies as they are now. It returns quickly, and leaves the writing to Persist.
func (s *Store) Capture(state *fsm.Snapshot, live *bodies.Store) (*Capture, error) {
	folder := s.unfinishedFolder()
	checkpoint, err := live.Checkpoint(filepath.Join(folder, tablesName))
	if err != nil {
		return nil, err
	}
	return &Capture{store: s, folder: folder, state: state, checkpoint: checkpoint}, nil
}

// Persist writes the snapshot. The sink must come from the capture's own Store.
func (c *Capture) Persist(target raft.SnapshotSink) error {
	own, isOwn := target.(*sink)
	if !isOwn {
		return errors.New("a capture can be persisted only to its own store")
	}
	files, err := c.write()
	if err != nil {
		return c.store.report(err)
	}
	own.folder, own.manifest.Files, own.complete = c.folder, files, true
	own.manifest.Version = c.state.Version()
	return nil
}

// Release removes whatever did not become a snapshot.
func (c *Capture) Release() {
	_ = c.checkpoint.Wait() // Only its end matters here.
	c.store.remove(c.folder)
}

func (c *Capture) write() ([]file, error) {
	if err := c.checkpoint.Wait(); err != nil {
		return nil, err
	}
	state, err := durable.WriteFile(filepath.Join(c.folder, stateName), func(w io.Writer) error {
		_, err := c.state.WriteTo(w)
		return err
	})
	if err != nil {
		return nil, err
	}
	recent, err := durable.WriteFile(filepath.Join(c.folder, recentName), c.checkpoint.WriteRecent)
	if err != nil {
		return nil, err
	}
	tables, err := c.describeCheckpoint()
	return append([]file{{stateName, state}, {recentName, recent}}, tables...), err
}

// describeCheckpoint reads only the files whose checksum is known neither from the previous snapshot nor from their writing.
func (c *Capture) describeCheckpoint() ([]file, error) {
	entries, err := os.ReadDir(filepath.Join(c.folder, tablesName))
	if err != nil {
		return nil, err
	}
	known := map[string]durable.Digest{}
	previous := c.store.Latest()
	if previous != nil {
		defer previous.Release()
		for _, file := range previous.manifest.Files {
			known[file.Name] = file.Digest
		}
	}
	files := make([]file, len(entries))
	for i, entry := range entries {
		name := path.Join(tablesName, entry.Name())
		location := filepath.Join(c.folder, name)
		sum, listed := known[name]
		if !listed || !sameFile(location, previous.path(name)) {
			sum, listed = c.checkpoint.DigestAsWritten(location)
			listed = listed && c.Replicated
		}
		if !listed {
			if sum, err = bodies.ReadDigest(location); err != nil {
				return nil, fmt.Errorf("checking a new snapshot: %w", err)
			}
		}
		files[i] = file{name, sum}
	}
	return files, nil
}

func sameFile(first, second string) bool {
	firstInfo, firstErr := os.Stat(first)
	secondInfo, secondErr := os.Stat(second)
	return firstErr == nil && secondErr == nil && os.SameFile(firstInfo, secondInfo)
}
