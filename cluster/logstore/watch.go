package logstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/metadb"

	"raftbus/snapshots/durable"
)

// CheckFiles reports a file that was removed, replaced or cut short since the last check. The store
// holds its files open, so its own reads and writes might never notice.
func (s *Store) CheckFiles() error {
	s.writing.Lock()
	err := s.checkFiles()
	s.writing.Unlock()
	if err == nil {
		s.recordNewSegment()
	}
	return err
}

// recordNewSegment lets a start after a crash tell a last segment that was removed or emptied from one that was never made.
func (s *Store) recordNewSegment() {
	if log, end := s.findNewSegment(); log != nil {
		// Appends do not wait for this write.
		log.record(end)
	}
}

// findNewSegment gives nil unless a segment has got its first entries since the last call.
func (s *Store) findNewSegment() (log *walLog, end knownEnd) {
	s.writing.Lock()
	defer s.writing.Unlock()
	log, isWAL := s.backend.(*walLog)
	if !isWAL {
		return nil, end
	}
	var inUse bool
	err := s.guard(func() (err error) {
		end, inUse, err = log.end()
		return err
	})
	if err != nil || !inUse || end.Segment < log.unrecorded {
		return nil, end
	}
	log.unrecorded = end.Segment + 1
	return log, end
}

// checkFiles needs the writing lock.
func (s *Store) checkFiles() error {
	// raft-wal removes a deleted segment only when its last reader has finished.
	s.calls.Lock()
	defer s.calls.Unlock()
	for path, before := range s.files {
		now, err := os.Stat(path)
		switch {
		case errors.Is(err, os.ErrNotExist):
			return &durable.DamageError{Path: path, Cause: os.ErrNotExist}
		case err != nil:
			return err
		case !os.SameFile(before, now):
			return &durable.DamageError{Path: path, Cause: errors.New("it was replaced while in use")}
		case now.Size() < before.Size():
			return &durable.DamageError{Path: path, Cause: fmt.Errorf("it has shrunk from %d bytes to %d", before.Size(), now.Size())}
		}
	}
	s.files = map[string]os.FileInfo{}
	entries, err := os.ReadDir(s.folder)
	if errors.Is(err, os.ErrNotExist) {
		return s.damage(os.ErrNotExist)
	}
	for _, entry := range entries {
		path := filepath.Join(s.folder, entry.Name())
		inUse := path == s.path || filepath.Ext(path) == ".wal" || entry.Name() == metadb.FileName || entry.Name() == votesName && s.votes != nil
		if info, err := os.Stat(path); err == nil && inUse {
			s.files[path] = info
		}
	}
	return err
}

// forgetSegments comes before a write that may remove some. It needs the writing lock.
func (s *Store) forgetSegments() {
	for path := range s.files {
		if filepath.Ext(path) == ".wal" {
			delete(s.files, path)
		}
	}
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

// Term is the latest term that this node has known.
func (s *Store) Term() (uint64, error) { return s.GetUint64(termKey) }
