package logstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"raftbus/snapshots/durable"
)

// votesName is the raft-boltdb file that holds the term and the vote beside a raft-wal log.
//
// The first release looks for them in raft-wal's own bolt file, and after a rollback it must find the
// latest vote there. So they start in that file, and move with their first change once the folder is finalized.
const votesName = "votes.db"

// movedVotes takes the owner's place in raft-wal's file. Storing it completes the move, and until then votesName means nothing.
var movedVotes = []byte("(see " + votesName + ")")

// stable is where the term and the vote are. It needs the calls lock.
func (s *Store) stable() raft.StableStore {
	if s.votes != nil {
		return s.votes
	}
	return s.backend
}

func openVotes(path string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true}})
}

// findVotes opens their file, if they have moved.
func (s *Store) findVotes() error {
	if owner, err := s.value(ownerKey); err != nil || !bytes.Equal(owner, movedVotes) {
		return err
	}
	path := filepath.Join(s.folder, votesName)
	err := s.read(func() (err error) {
		if err = inspectVotes(path, boltBuckets...); err == nil {
			s.votes, err = openVotes(path)
		}
		return err
	})
	if damage, damaged := errors.AsType[*durable.DamageError](err); damaged {
		return &durable.DamageError{Path: path, Cause: damage.Cause}
	}
	return err
}

// moveVotes needs the writing lock.
func (s *Store) moveVotes() error {
	var votes *raftboltdb.BoltStore
	err := s.write(func() (err error) {
		path := filepath.Join(s.folder, votesName)
		// An earlier attempt may have left its copy.
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if votes, err = openVotes(path); err != nil {
			return err
		}
		if err := errors.Join(copyVotes(s.backend, votes), durable.SyncFolder(s.folder)); err != nil {
			return err
		}
		return s.backend.Set(ownerKey, seal(ownerKey, movedVotes))
	})
	if err != nil {
		// It is unknown which file the next start will believe, so neither may be written again.
		s.wrecked.CompareAndSwap(nil, new(err))
	}
	s.calls.Lock()
	defer s.calls.Unlock()
	s.votes = votes
	return err
}

func copyVotes(from, to raft.StableStore) error {
	for _, key := range [][]byte{ownerKey, termKey, voteTermKey, candidateKey, voteKey} {
		sealed, err := from.Get(key)
		if err == nil && sealed != nil {
			err = to.Set(key, sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
