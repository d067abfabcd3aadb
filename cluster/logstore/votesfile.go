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
func (v *voteStore) stable() raft.StableStore {
	if v.votes != nil {
		return v.votes
	}
	return v.backend
}

func openVotes(path string) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true}})
}

// findVotes opens their file, if they have moved.
func (v *voteStore) findVotes() error {
	if owner, err := v.value(ownerKey); err != nil || !bytes.Equal(owner, movedVotes) {
		return err
	}
	path := filepath.Join(v.folder, votesName)
	err := v.read(func() (err error) {
		if err = inspectVotes(path, boltBuckets...); err == nil {
			v.votes, err = openVotes(path)
		}
		return err
	})
	if damage, damaged := errors.AsType[*durable.DamageError](err); damaged {
		return &durable.DamageError{Path: path, Cause: damage.Cause}
	}
	return err
}

// moveVotes needs the writing lock.
func (v *voteStore) moveVotes() error {
	var votes *raftboltdb.BoltStore
	err := v.write(func() (err error) {
		path := filepath.Join(v.folder, votesName)
		// An earlier attempt may have left its copy.
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		if votes, err = openVotes(path); err != nil {
			return err
		}
		if err := errors.Join(copyVotes(v.backend, votes), durable.SyncFolder(v.folder)); err != nil {
			return err
		}
		return v.backend.Set(ownerKey, seal(ownerKey, movedVotes))
	})
	if err != nil {
		// It is unknown which file the next start will believe, so neither may be written again.
		v.wrecked.CompareAndSwap(nil, new(err))
	}
	v.calls.Lock()
	defer v.calls.Unlock()
	v.votes = votes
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
