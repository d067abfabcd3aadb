package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/cluster/logstore"
	"raftbus/fsm"
	"raftbus/snapshots"
)

// Stopped is the state in the data folder of a node that is not running: its snapshot with its
// whole log applied. The log's last entries may never have been committed. One goroutine may use it.
type Stopped struct {
	Machine *fsm.Machine
	// Damage is what kept part of the folder from being read or applied. Machine is then the state before it.
	Damage error

	folder  folder
	own     identity
	scratch string
	bodies  *snapshots.Bodies
	// failure is what Close reports of the background work.
	failure atomic.Pointer[error]
	// reached is the last entry applied, and the membership there.
	reached raft.SnapshotMeta
}

// storeOptions leave damage to the read that meets it. Any other failure, such as a full disk,
// closes the bodies, since Pebble would retry it for ever.
func (s *Stopped) storeOptions() snapshots.Options {
	return snapshots.Options{Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) {
		if _, damaged := errors.AsType[*snapshots.DamageError](err); !damaged && s.failure.CompareAndSwap(nil, &err) {
			go func() { _ = s.bodies.Close() }()
		}
	}}
}

// ReadStopped reads a data folder, or one that a node has set aside, and changes nothing in it.
// Its working files go to the system's temporary folder.
func ReadStopped(ctx context.Context, dataDir string) (*Stopped, error) {
	s, err := openStopped(ctx, dataDir, os.TempDir(), lockForReading)
	// A message that was on its way into a topic's subscriptions is in no queue until its copies are placed.
	for err == nil && s.Machine.Unfinished() {
		empty := &raft.Log{Index: s.reached.Index + 1, Term: s.reached.Term, Type: raft.LogCommand, Data: fsm.SealEntry(s.Machine.Now())}
		if err = cmp.Or(ctx.Err(), s.apply(empty)); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, err
}

// SetAsideFolders lists the earlier data that a data folder holds beside its own.
func SetAsideFolders(dataDir string) (folders []string) {
	entries, _ := os.ReadDir(filepath.Join(dataDir, setAsideName)) // Most nodes have set nothing aside.
	for _, entry := range entries {
		folders = append(folders, filepath.Join(dataDir, setAsideName, entry.Name()))
	}
	return folders
}

func openStopped(ctx context.Context, dataDir, scratchParent string, lock func(string) (io.Closer, error)) (*Stopped, error) {
	s := &Stopped{folder: folder{path: dataDir}}
	if err := s.open(ctx, scratchParent, lock); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stopped) open(ctx context.Context, scratchParent string, lock func(string) (io.Closer, error)) error {
	if err := s.readIdentity(); err != nil {
		return err
	}
	// A folder that was set aside has no lock file.
	if held, err := lock(s.folder.file(lockName)); err == nil {
		s.folder.lock = held
	} else if !errors.Is(err, os.ErrNotExist) {
		return lockFailure(s.folder.path, err)
	}
	err := s.replay(ctx, scratchParent, math.MaxUint64)
	if failed, isFailedEntry := errors.AsType[*failedEntryError](err); isFailedEntry {
		// Part of that entry has been applied, so the state before it must be made anew.
		s.Damage, s.reached = nil, raft.SnapshotMeta{}
		err = s.replay(ctx, scratchParent, failed.index)
		s.Damage = errors.Join(s.Damage, failed)
	}
	if err == nil && s.reached.Index == 0 {
		return s.Damage
	}
	return err
}

// replay loads the snapshot, and applies the entries that follow it and come before the index end.
func (s *Stopped) replay(ctx context.Context, scratchParent string, end uint64) error {
	errEnd := errors.New("the replay has reached its end")
	snapshot, err := snapshots.ReadLatest(s.folder.file(snapshotsName))
	if err == nil {
		err = s.load(snapshot, scratchParent)
	}
	if s.noteDamage(err) {
		// The log may still reach back to the first entry.
		err = s.load(nil, scratchParent)
	}
	if err != nil {
		return err
	}
	err = logstore.Salvage(s.folder.file(logName), filepath.Join(s.scratch, logName), s.logOptions(), s.reached, func(entry *raft.Log) error {
		if entry.Index >= end {
			return errEnd
		}
		return cmp.Or(ctx.Err(), s.apply(entry))
	})
	if errors.Is(err, errEnd) || s.noteDamage(err) {
		return nil
	}
	return err
}

func lockFailure(dataDir string, err error) error {
	if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
		return fmt.Errorf("opening the data folder: %w", err)
	}
	return fmt.Errorf("the data folder %s is in use: stop its node first", dataDir)
}

func (s *Stopped) noteDamage(err error) bool {
	_, damaged := errors.AsType[*snapshots.DamageError](err)
	if damaged {
		s.Damage = errors.Join(s.Damage, err)
	}
	return damaged
}

// readIdentity carries on without one, since the messages do not depend on it.
func (s *Stopped) readIdentity() error {
	err := snapshots.ReadRecord(s.folder.file(identityName), &s.own)
	if errors.Is(err, os.ErrNotExist) {
		if err = s.folder.checkUnused(); err == nil {
			return fmt.Errorf("%s is not a node's data folder: it has no %s", s.folder.path, identityName)
		}
	}
	if _, damaged := errors.AsType[*snapshots.DamageError](err); damaged {
		s.own = identity{LogStore: logstore.KindIn(s.folder.file(logName))}
		return nil
	}
	return err
}

func (s *Stopped) logOptions() logstore.Options {
	return logstore.Options{Kind: s.own.LogStore, Owner: s.own.Node, Logger: hclog.NewNullLogger()}
}

// load starts from a snapshot, or with nil from nothing.
func (s *Stopped) load(snapshot *snapshots.Snapshot, scratchParent string) (err error) {
	if s.bodies == nil {
		if err := os.MkdirAll(scratchParent, 0o700); err != nil {
			return err
		}
		if s.scratch, err = os.MkdirTemp(scratchParent, "raftbus-"); err != nil {
			return err
		}
		s.bodies = snapshots.NewBodies(filepath.Join(s.scratch, bodiesName), s.storeOptions())
	}
	if s.Machine, err = s.bodies.Restore(snapshot); err == nil && snapshot != nil {
		s.reached = snapshot.Meta()
	}
	return err
}

func (s *Stopped) apply(entry *raft.Log) error {
	s.reached.Index, s.reached.Term = entry.Index, entry.Term
	if entry.Type == raft.LogConfiguration {
		s.reached.Configuration = raft.DecodeConfiguration(entry.Data)
	}
	if entry.Type != raft.LogCommand {
		return nil
	}
	effects, err := s.applyToMachine(entry)
	if err != nil && blamesEntry(err) && s.failure.Load() == nil {
		return &failedEntryError{entry.Index, err}
	} else if err != nil {
		// Not wrapped: half an entry has been applied, so this is no damage to carry on after.
		return fmt.Errorf("replaying %s: %v", s.folder.path, withRemedy(err))
	}
	s.bodies.Put(effects.Stored, len(entry.Data))
	return s.bodies.Free(effects.Freed)
}

// applyToMachine outlives a bug that crashes the node, since this is how its messages get out.
func (s *Stopped) applyToMachine(entry *raft.Log) (effects *fsm.Effects, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("log entry %d: %v", entry.Index, cause)
		}
	}()
	return s.Machine.Apply(entry.Index, entry.Term, entry.Data)
}

// ReadPart returns a part of a message body.
func (s *Stopped) ReadPart(blob fsm.BlobID, part uint32) ([]byte, error) {
	return s.bodies.ReadPart(blob, part)
}

// Close removes the working files, and lets the node start again.
func (s *Stopped) Close() error {
	var problems []error
	if failure := s.failure.Load(); failure != nil {
		problems = append(problems, *failure)
	}
	if s.bodies != nil {
		problems = append(problems, s.bodies.Close(), os.RemoveAll(s.scratch))
	}
	if s.folder.lock != nil {
		problems = append(problems, s.folder.lock.Close())
	}
	return errors.Join(problems...)
}
