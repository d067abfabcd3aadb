package logstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"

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

// guard runs a call into the backend. bbolt trusts its pages, so damage to them surfaces as a panic or a fault.
func (s *Store) guard(call func() error) error {
	s.calls.RLock()
	defer s.calls.RUnlock()
	if wrecked := s.wrecked.Load(); wrecked != nil {
		return *wrecked
	}
	return s.recovering(call)
}

func (s *Store) recovering(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = s.damage(fmt.Errorf("%v", cause))
			s.wrecked.Store(new(err))
		}
	}()
	return call()
}

// read is guard for a call that fails only on damage, or for want of a resource or a right.
func (s *Store) read(call func() error) error {
	err := s.guard(call)
	_, damaged := errors.AsType[*durable.DamageError](err)
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil || damaged:
		return err
	case errors.Is(err, raft.ErrLogNotFound):
		return raft.ErrLogNotFound
	case fromSystem && errno != syscall.EIO && !errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("reading %s: %w", s.path, err)
	}
	return s.damage(err)
}

// write is guard for a call that syncs.
func (s *Store) write(call func() error) error {
	s.writes.Add(1)
	defer s.writes.Add(1)
	err := s.guard(call)
	if _, damaged := errors.AsType[*durable.DamageError](err); err == nil || damaged {
		return err
	}
	return fmt.Errorf("writing %s: %w", s.path, err)
}

func (s *Store) damage(cause error) error { return &durable.DamageError{Path: s.path, Cause: cause} }
