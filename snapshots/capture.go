package snapshots

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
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

	store  *Store
	files  *tableFS
	folder string
	state  *fsm.Snapshot
	recent []fsm.StoredPart
	// deleted are freed parts that the checkpoint still holds. The list is whole once checkpoint has ended.
	deleted    []partKey
	checkpoint *job
}

// Capture pairs a machine's state with the bodies as they are now. It returns quickly: Pebble is
// checkpointed in the background, and until then writes to it wait in the cache.
func (b *Bodies) Capture(state *fsm.Snapshot, store *Store) (*Capture, error) {
	capture := &Capture{store: store, files: b.files, folder: store.unfinishedFolder(), state: state}
	capture.recent = make([]fsm.StoredPart, 0, len(b.cache))
	b.mutex.Lock()
	b.forget(b.unpinned)
	b.unpinned = nil
	// Nothing in the state refers to these, so whoever restores the snapshot would never free them.
	capture.deleted = b.pinnedOnly()
	for key, part := range b.cache {
		if b.pins[key.blob()].freedParts == 0 {
			capture.recent = append(capture.recent, key.with(part.data))
		}
	}
	b.mutex.Unlock()
	var err error
	capture.checkpoint, err = b.startDeletes(b.tidy.Swap(false), func(db database) error {
		capture.deleted = append(capture.deleted, b.ragged...)
		return db.checkpoint(filepath.Join(capture.folder, tablesName))
	})
	if err != nil {
		return nil, err
	}
	return capture, nil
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
	<-c.checkpoint.ended
	c.store.remove(c.folder)
}

func (c *Capture) write() ([]file, error) {
	<-c.checkpoint.ended
	if c.checkpoint.err != nil {
		return nil, c.checkpoint.err
	}
	state, err := writeFile(filepath.Join(c.folder, stateName), func(w io.Writer) error {
		_, err := c.state.WriteTo(w)
		return err
	})
	if err != nil {
		return nil, err
	}
	recent, err := writeFile(filepath.Join(c.folder, recentName), c.writeRecent)
	if err != nil {
		return nil, err
	}
	tables, err := c.describeCheckpoint()
	return append([]file{{stateName, state}, {recentName, recent}}, tables...), err
}

// deletedLength in place of a part's length stands for a delete.
const deletedLength = math.MaxUint32

// writeRecent writes what Pebble lacks: each part as its Pebble key, a length and its bytes.
func (c *Capture) writeRecent(w io.Writer) error {
	var header [keyBytes + 4]byte
	for _, key := range c.deleted {
		key.encode((*[keyBytes]byte)(header[:]))
		binary.BigEndian.PutUint32(header[keyBytes:], deletedLength)
		if _, err := w.Write(header[:]); err != nil {
			return err
		}
	}
	for _, part := range c.recent {
		keyOf(part.Blob, part.Part).encode((*[keyBytes]byte)(header[:]))
		binary.BigEndian.PutUint32(header[keyBytes:], uint32(len(part.Data)))
		if _, err := w.Write(header[:]); err != nil {
			return err
		}
		if _, err := w.Write(part.Data); err != nil {
			return err
		}
	}
	return nil
}

// describeCheckpoint reads only the files whose checksum is known neither from the previous snapshot nor from their writing.
func (c *Capture) describeCheckpoint() ([]file, error) {
	entries, err := os.ReadDir(filepath.Join(c.folder, tablesName))
	if err != nil {
		return nil, err
	}
	known := map[string]digest{}
	previous := c.store.Latest()
	if previous != nil {
		defer previous.Release()
		for _, file := range previous.manifest.Files {
			known[file.Name] = file.digest
		}
	}
	files := make([]file, len(entries))
	for i, entry := range entries {
		name := path.Join(tablesName, entry.Name())
		location := filepath.Join(c.folder, name)
		sum, listed := known[name]
		if !listed || !sameFile(location, previous.path(name)) {
			sum, listed = c.files.digestAsWritten(location)
			listed = listed && c.Replicated
		}
		if !listed {
			if sum, err = digestOf(location); err == nil && strings.HasSuffix(name, tableSuffix) {
				err = checkTable(location)
			}
			if err != nil {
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
