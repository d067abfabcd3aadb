package logstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/metadb"

	"raftbus/snapshots/durable"
)

// The kinds of store.
const (
	Bolt = "bolt"
	WAL  = "wal"
)

// DefaultKind is that of a new folder. On Windows the first release cannot write to raft-wal, so a rollback would fail.
func DefaultKind() string {
	if runtime.GOOS == "windows" {
		return Bolt
	}
	return WAL
}

// segmentBytes is small because removing a large file stalls the syncs of the others.
const segmentBytes = 16 << 20

type backend interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, entry *raft.Log) error
	StoreLogs(entries []*raft.Log) error
	DeleteRange(from, to uint64) error
	raft.StableStore
	io.Closer
}

// locate names the file or folder that a kind of store keeps in folder.
func locate(folder, kind string) string {
	if kind == Bolt {
		return filepath.Join(folder, "raft.db")
	}
	return folder
}

func openBackend(path string, options Options) (backend, error) {
	switch options.Kind {
	case Bolt:
		return openBolt(path, options.Create)
	case WAL:
		return openWAL(path, options)
	}
	return nil, fmt.Errorf("unknown log store %q", options.Kind)
}

// inspect looks for the damage that opening the backend would pass over.
func inspect(path string, options Options) error {
	if options.Kind == Bolt {
		return inspectVotes(path, boltBuckets...)
	}
	if err := inspectVotes(filepath.Join(path, metadb.FileName), walBuckets...); err != nil {
		return fmt.Errorf("%s: %w", metadb.FileName, err)
	}
	return inspectWAL(path, options.finalized())
}

// syncFiles makes what a crashed process left in the page cache durable, since this one will take it as stored.
// raft-wal would never sync the name of a segment that it had made and not yet written to.
func syncFiles(folder string) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if err != nil || !entry.Type().IsRegular() {
			continue
		}
		var file *os.File
		if file, err = os.OpenFile(filepath.Join(folder, entry.Name()), os.O_RDWR, 0); err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
	}
	if err != nil {
		return err
	}
	return durable.SyncFolder(folder)
}
