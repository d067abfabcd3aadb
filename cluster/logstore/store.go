// Package logstore keeps the Raft log in raft-wal or raft-boltdb, and this node's votes in raft-boltdb.
//
// Every write is synced before it returns. Every entry and vote carries a checksum, which is
// verified whenever it is read from disk, and Open reads them all; a failure is a
// *durable.DamageError. The log never has a gap. The store knows its size in bytes, caches the
// newest entries within a byte limit, and gives up old ones in steps that keep appends moving.
package logstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/snapshots/durable"
)

var ownerKey = []byte("Owner")

// Options describe a store.
type Options struct {
	// Kind is Bolt or WAL.
	Kind string
	// Owner is the node's id. A store that has lost it, or has another's, is damaged.
	Owner string
	// Create discards whatever is in the folder and starts an empty store.
	Create bool
	// Finalized, if set, reports whether the first release can no longer open the folder. It must not block.
	Finalized func() bool
	Logger    hclog.Logger
	// Synced hears how long each append took.
	Synced func(time.Duration)
	// Cache, if set, can lower CacheBytes.
	Cache Allowance
	// Sparse makes raft-wal's segments take disk space only as they fill.
	Sparse bool
}

// Allowance is memory that the stores of a node divide among them.
type Allowance interface {
	// Limit is how much this store may use now, and Set tells the others how much it does.
	Limit() int64
	Set(bytes int64)
}

func (o Options) finalized() bool { return o.Finalized != nil && o.Finalized() }

// Store implements raft.LogStore and raft.StableStore. It is safe for concurrent use.
//
// It only opens its parts and checks them against each other. Their locks come in this
// order: openFiles.writing, and then either openFiles.calls or entryLog.mutex.
type Store struct {
	*openFiles
	*entryLog
	*voteStore
	*fileWatch
	shrinker
}

func newStore(folder string, options Options) *Store {
	files := &openFiles{folder: folder, path: locate(folder, options.Kind)}
	watch := &fileWatch{openFiles: files}
	log := &entryLog{openFiles: files, watch: watch, synced: options.Synced, allowance: options.Cache, offsets: []int64{0}}
	votes := &voteStore{openFiles: files, mayMoveVotes: func() bool { return options.Kind == WAL && options.finalized() }}
	return &Store{files, log, votes, watch, shrinker{files, log, watch}}
}

// Open opens and verifies the store in folder.
func Open(folder string, options Options) (*Store, error) {
	s := newStore(folder, options)
	if options.Create {
		if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o700)); err != nil {
			return nil, err
		}
	} else if _, err := os.Stat(s.path); errors.Is(err, os.ErrNotExist) {
		return nil, s.damage(os.ErrNotExist)
	} else if err := syncFiles(folder); err != nil {
		return nil, err
	}
	err := s.read(func() (err error) {
		if !options.Create {
			err = inspect(s.path, options)
		}
		if err == nil {
			s.backend, err = openBackend(s.path, options)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if options.Create {
		err = errors.Join(s.Set(ownerKey, []byte(options.Owner)), durable.SyncFolder(folder))
	} else {
		err = s.verify(options.Owner)
	}
	if err == nil {
		err = s.CheckFiles()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if options.Kind == Bolt {
		s.removeSpares()
	}
	return s, nil
}

func (s *Store) verify(owner string) error {
	if err := s.findVotes(); err != nil {
		return err
	}
	if stored, err := s.Get(ownerKey); err != nil {
		return err
	} else if string(stored) != owner {
		return s.damage(fmt.Errorf("it belongs to node %q, not %q", stored, owner))
	}
	lastTerm, err := s.readAll()
	if err != nil {
		return err
	}
	return s.verifyVotes(lastTerm)
}

// Scrub reads the votes, and the entries that are not cached, against their checksums.
func (s *Store) Scrub(ctx context.Context) error {
	s.writing.Lock()
	err := s.verifyVotes(0)
	s.writing.Unlock()
	var entry raft.Log
	for index, last := s.Bounds(); index <= last && err == nil && ctx.Err() == nil; index++ {
		if err = s.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			err = nil
		}
	}
	return err
}
