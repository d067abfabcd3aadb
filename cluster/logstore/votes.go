package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"raftbus/fsm/codec"
)

// The Raft library stores a vote in two writes, the term and then the candidate. A crash between
// them would pair the new term with the candidate of an earlier one, and the library grants a
// repeated vote without looking at the candidate's log. A stale node could win that way.
//
// So the store keeps the term in memory until the candidate comes, and writes both as one value.
// It writes the library's two keys as well, for a release that reads only those, with the term last.
// A crash before the term leaves the new candidate beside an old term, in which nobody is heard any more.
var (
	termKey      = []byte("CurrentTerm")
	voteTermKey  = []byte("LastVoteTerm")
	candidateKey = []byte("LastVoteCand")
	voteKey      = []byte("Vote")

	// unknownCandidate matches no node, so the library refuses everyone for the rest of that term.
	unknownCandidate = []byte("(unknown)")
)

// voteStore is the term and the vote.
type voteStore struct {
	*openFiles
	// mayMoveVotes reports whether they should have a file of their own.
	mayMoveVotes func() bool
	// votingIn is the term of the latest vote that this process has begun to store.
	votingIn atomic.Uint64
}

func encodeVote(term uint64, candidate []byte) []byte {
	return append(binary.AppendUvarint(nil, term), candidate...)
}

func (v *voteStore) storeVote(term uint64, candidate []byte) error {
	if err := v.setValue(candidateKey, candidate); err != nil {
		return err
	}
	if err := v.setValue(voteKey, encodeVote(term, candidate)); err != nil {
		return err
	}
	return v.setValue(voteTermKey, binary.AppendUvarint(nil, term))
}

// lastCandidate believes the library's keys only if the whole vote agrees with them.
// Otherwise an earlier release wrote them, and may have crashed between the two.
func (v *voteStore) lastCandidate() ([]byte, error) {
	term, termErr := v.GetUint64(voteTermKey)
	candidate, candidateErr := v.value(candidateKey)
	vote, voteErr := v.value(voteKey)
	if err := errors.Join(termErr, candidateErr, voteErr); err != nil || term == 0 {
		return nil, err
	}
	if !bytes.Equal(vote, encodeVote(term, candidate)) {
		return unknownCandidate, nil
	}
	return candidate, nil
}

// Set implements raft.StableStore.
func (v *voteStore) Set(key, value []byte) error {
	if bytes.Equal(key, candidateKey) {
		return v.storeVote(v.votingIn.Load(), value)
	}
	return v.setValue(key, value)
}

// Get implements raft.StableStore. A key that was never set gives nil.
func (v *voteStore) Get(key []byte) ([]byte, error) {
	if bytes.Equal(key, candidateKey) {
		return v.lastCandidate()
	}
	return v.value(key)
}

// SetUint64 implements raft.StableStore. The term of a vote is stored only when its candidate follows.
func (v *voteStore) SetUint64(key []byte, value uint64) error {
	if bytes.Equal(key, voteTermKey) {
		v.votingIn.Store(value)
		return nil
	}
	return v.setValue(key, binary.AppendUvarint(nil, value))
}

// GetUint64 implements raft.StableStore. A key that was never set gives zero.
func (v *voteStore) GetUint64(key []byte) (uint64, error) {
	encoded, err := v.value(key)
	value, _ := binary.Uvarint(encoded)
	return value, err
}

func valueChecksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, codec.Castagnoli), codec.Castagnoli, value)
}

func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clone(value), valueChecksum(key, value))
}

func unseal(key, sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != valueChecksum(key, sealed[:end]) {
		return nil, fmt.Errorf("%q fails its checksum", key)
	}
	return sealed[:end], nil
}

func (v *voteStore) setValue(key, value []byte) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	if v.votes == nil && v.mayMoveVotes() {
		if err := v.moveVotes(); err != nil {
			return err
		}
	}
	return v.write(func() error { return v.stable().Set(key, seal(key, value)) })
}

func (v *voteStore) value(key []byte) ([]byte, error) {
	var sealed []byte
	err := v.read(func() (err error) {
		if sealed, err = v.stable().Get(key); errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return nil
		}
		return err
	})
	if err != nil || sealed == nil {
		return nil, err
	}
	value, err := unseal(key, sealed)
	if err != nil {
		return nil, v.damage(err)
	}
	return value, nil
}

// Term is the latest term that this node has known.
func (v *voteStore) Term() (uint64, error) { return v.GetUint64(termKey) }

// LastVoteTerm is the latest term in which this node has voted, or is storing a vote.
func (v *voteStore) LastVoteTerm() (uint64, error) {
	stored, err := v.GetUint64(voteTermKey)
	return max(stored, v.votingIn.Load()), err
}

// verifyVotes checks the term and the vote against their checksums, and against the log.
func (v *voteStore) verifyVotes(lastEntryTerm uint64) error {
	term, termErr := v.GetUint64(termKey)
	voteTerm, voteErr := v.GetUint64(voteTermKey)
	_, candidateErr := v.lastCandidate()
	if err := errors.Join(termErr, voteErr, candidateErr); err != nil {
		return err
	}
	if used := max(voteTerm, lastEntryTerm); term < used {
		return v.damage(fmt.Errorf("its term is %d, yet it has taken part in term %d", term, used))
	}
	return nil
}
