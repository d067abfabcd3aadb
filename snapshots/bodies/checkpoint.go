package bodies

import (
	"encoding/binary"
	"io"
	"math"
	"strings"

	"raftbus/fsm"
	"raftbus/fsm/table"
	"raftbus/snapshots/durable"
)

// Checkpoint is the bodies of one moment: a folder of Pebble's files, and the parts that Pebble lacked.
type Checkpoint struct {
	files  *tableFS
	recent []fsm.StoredPart
	// deleted are freed parts that the folder still has. The list is whole once job has ended.
	deleted []partKey
	job     *job
}

// Checkpoint returns quickly: the folder is filled in the background, and until then writes to Pebble wait in the cache.
func (b *Store) Checkpoint(folder string) (*Checkpoint, error) {
	c := &Checkpoint{files: b.files, recent: make([]fsm.StoredPart, 0, b.cache.Len())}
	b.mutex.Lock()
	b.forget(b.unpinned)
	b.unpinned = nil
	// Nothing in the state refers to these, so whoever restores the snapshot would never free them.
	c.deleted = b.pinnedOnly()
	for row := range b.cache.From(table.Key{}) {
		if key := partKey(row.Key.Number); b.pins[key.blob()].freedParts == 0 {
			c.recent = append(c.recent, key.with(row.Value.data))
		}
	}
	b.mutex.Unlock()
	var err error
	c.job, err = b.startDeletes(b.tidy.Swap(false), func(db database) error {
		c.deleted = append(c.deleted, b.ragged...)
		return db.checkpoint(folder)
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Wait returns once the folder is complete, or never will be.
func (c *Checkpoint) Wait() error {
	<-c.job.ended
	return c.job.err
}

// DigestAsWritten knows a table of the folder that this store wrote, unless something has changed it since.
func (c *Checkpoint) DigestAsWritten(path string) (durable.Digest, bool) {
	return c.files.digestAsWritten(path)
}

// IsTable tells Pebble's tables, which never change, from its other files.
func IsTable(name string) bool { return strings.HasSuffix(name, tableSuffix) }

// ReadDigest reads a file of a checkpoint from the disk, and refuses a table that is already damaged.
func ReadDigest(path string) (durable.Digest, error) {
	sum, err := digestOf(path)
	if err == nil && IsTable(path) {
		err = checkTable(path)
	}
	return sum, err
}

// deletedLength in place of a part's length stands for a delete.
const deletedLength = math.MaxUint32

// WriteRecent writes what Pebble lacks: each part as its Pebble key, a length and its bytes. Wait must come first.
func (c *Checkpoint) WriteRecent(w io.Writer) error {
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
