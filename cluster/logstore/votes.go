package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

func valueChecksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	sealed := binary.BigEndian.AppendUint32(slices.Clone(value), valueChecksum(key, value))
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(func() error { return s.backend.Set(key, sealed) })
}

// Get implements raft.StableStore. A key that was never set gives nil.
func (s *Store) Get(key []byte) ([]byte, error) {
	var sealed []byte
	err := s.read(func() (err error) {
		if sealed, err = s.backend.Get(key); errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return nil
		}
		return err
	})
	if err != nil || sealed == nil {
		return nil, err
	}
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != valueChecksum(key, sealed[:end]) {
		return nil, s.damage(fmt.Errorf("%s fails its checksum", key))
	}
	return sealed[:end], nil
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.AppendUvarint(nil, value))
}

// GetUint64 implements raft.StableStore. A key that was never set gives zero.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	encoded, err := s.Get(key)
	value, _ := binary.Uvarint(encoded)
	return value, err
}

// The keys under which the Raft library keeps its own facts.
var (
	termKey      = []byte("CurrentTerm")
	voteTermKey  = []byte("LastVoteTerm")
	candidateKey = []byte("LastVoteCand")
)

// LastVoteTerm is the latest term in which this node voted.
func (s *Store) LastVoteTerm() (uint64, error) { return s.GetUint64(voteTermKey) }

// verifyVotes checks the term and the vote against their checksums, and against the log.
func (s *Store) verifyVotes(lastEntryTerm uint64) error {
	term, termErr := s.GetUint64(termKey)
	voteTerm, voteErr := s.GetUint64(voteTermKey)
	_, candidateErr := s.Get(candidateKey)
	if err := errors.Join(termErr, voteErr, candidateErr); err != nil {
		return err
	}
	if used := max(voteTerm, lastEntryTerm); term < used {
		return s.damage(fmt.Errorf("its term is %d, yet it has taken part in term %d", term, used))
	}
	return nil
}
