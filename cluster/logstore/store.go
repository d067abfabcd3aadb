// Package logstore keeps the Raft log in raft-wal or raft-boltdb, and this node's votes in raft-boltdb.
//
// Every write is synced before it returns. Every entry and vote carries a checksum, which is
// verified whenever it is read from disk, and Open reads them all; a failure is a
// *durable.DamageError. The log never has a gap. The store knows its size in bytes, caches the
// newest entries within a byte limit, and gives up old ones in steps that keep appends moving.
package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"raftbus/snapshots/durable"
)

const (
	// entryOverhead makes many small entries count for what they cost to keep and replay.
	entryOverhead = 256
	cacheBytes    = 8 << 20
	// stepBytes and stepEntries bound one deletion, during which appends wait.
	stepBytes   = 16 << 20
	stepEntries = 4096
)

var (
	ownerKey = []byte("Owner")
)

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
}

func (o Options) finalized() bool { return o.Finalized != nil && o.Finalized() }

// Store implements raft.LogStore and raft.StableStore. It is safe for concurrent use.
type Store struct {
	folder  string
	path    string
	backend backend
	synced  func(time.Duration)
	// votes is nil while the backend holds the term and the vote. A change takes the writing and the calls lock.
	votes *raftboltdb.BoltStore
	// mayMoveVotes reports whether they should have a file of their own.
	mayMoveVotes func() bool
	// writing allows one write at a time, and writes is odd during each.
	writing sync.Mutex
	writes  atomic.Uint64
	// files are the store's files as last checked. The writing lock guards them.
	files map[string]os.FileInfo
	// calls is read-locked during each call into the backend.
	calls sync.RWMutex
	// wrecked is set once the backend has panicked, perhaps with its locks held.
	wrecked atomic.Pointer[error]
	// votingIn is the term of the latest vote that this process has begun to store.
	votingIn atomic.Uint64

	mutex sync.RWMutex
	first uint64
	// offsets[i] is the size of all entries before first+i, from an arbitrary origin. Its last item ends the log.
	offsets []int64
	// cache holds the last entries of the log.
	cache []raft.Log
	// discarded is what Align has deleted beyond a snapshot, until the next append.
	discarded span
}

// span is the indexes after one and up to another.
type span struct{ after, last uint64 }

func (s span) contains(index uint64) bool { return index > s.after && index <= s.last }

// Open opens and verifies the store in folder.
func Open(folder string, options Options) (*Store, error) {
	s := &Store{folder: folder, path: locate(folder, options.Kind), synced: options.Synced, offsets: []int64{0}}
	s.mayMoveVotes = func() bool { return options.Kind == WAL && options.finalized() }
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
	var last uint64
	err := s.read(func() (err error) {
		if s.first, err = s.backend.FirstIndex(); err == nil {
			last, err = s.backend.LastIndex()
		}
		return err
	})
	if err != nil {
		return err
	}
	if last < s.first || (s.first == 0 && last > 0) {
		return s.damage(fmt.Errorf("it runs from entry %d to %d", s.first, last))
	}
	var entry raft.Log
	for index := s.first; index <= last && last > 0; index++ {
		if err := s.load(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			return s.damage(fmt.Errorf("entry %d is missing", index))
		} else if err != nil {
			return err
		}
		s.count(&entry)
	}
	return s.verifyVotes(entry.Term)
}

func entryChecksum(entry *raft.Log) []byte {
	var header [17]byte
	binary.BigEndian.PutUint64(header[:], entry.Index)
	binary.BigEndian.PutUint64(header[8:], entry.Term)
	header[16] = byte(entry.Type)
	return binary.BigEndian.AppendUint32(nil, valueChecksum(header[:], entry.Data))
}

func (s *Store) load(index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	if err := s.read(func() error { return s.backend.GetLog(index, entry) }); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, entryChecksum(entry)) {
		return s.damage(fmt.Errorf("entry %d fails its checksum", index))
	}
	entry.Extensions = nil
	return nil
}

func (s *Store) count(entry *raft.Log) {
	s.offsets = append(s.offsets, s.offsets[len(s.offsets)-1]+int64(len(entry.Data))+entryOverhead)
}

func (s *Store) length() uint64 { return uint64(len(s.offsets) - 1) }

func (s *Store) holds(index uint64) bool { return index >= s.first && index-s.first < s.length() }

// Bounds are the first and last index, or zeros for an empty log.
func (s *Store) Bounds() (first, last uint64) {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	if s.length() == 0 {
		return 0, 0
	}
	return s.first, s.first + s.length() - 1
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) {
	first, _ := s.Bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) {
	_, last := s.Bounds()
	return last, nil
}

// GetLog implements raft.LogStore. The entry's data may be shared, and must not be changed.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	s.mutex.RLock()
	held := s.holds(index)
	cached := held && len(s.cache) > 0 && index >= s.cache[0].Index
	if cached {
		*entry = s.cache[index-s.cache[0].Index]
	}
	discarded := s.discarded.contains(index)
	s.mutex.RUnlock()
	if cached {
		return nil
	} else if discarded {
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	} else if !held {
		return raft.ErrLogNotFound
	}
	if s.load(index, entry) == nil {
		return nil
	}
	// A deletion may have taken the entry meanwhile. Only a failure with no write under way is damage.
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.holds(index) {
		return raft.ErrLogNotFound
	}
	err := s.load(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return s.damage(fmt.Errorf("entry %d is missing", index))
	}
	return err
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. It keeps the entries' data.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data, Extensions: entryChecksum(entry)}
	}
	started := time.Now()
	s.writing.Lock()
	defer s.writing.Unlock()
	if next := s.first + s.length(); s.length() > 0 && entries[0].Index != next {
		return fmt.Errorf("writing %s: entry %d cannot follow entry %d", s.path, entries[0].Index, next-1)
	}
	if s.discarded != (span{}) && entries[0].Index != s.discarded.after+1 {
		return fmt.Errorf("writing %s: entry %d cannot follow the snapshot at entry %d", s.path, entries[0].Index, s.discarded.after)
	}
	if s.length() == 0 {
		// raft-wal names a segment after its first entry, and so replaces an empty one.
		s.forgetSegments()
	}
	if err := s.write(func() error { return s.backend.StoreLogs(sealed) }); err != nil {
		return err
	}
	s.synced(time.Since(started))
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.length() == 0 {
		s.first, s.discarded = entries[0].Index, span{}
	}
	for _, entry := range entries {
		s.count(entry)
		s.cache = append(s.cache, *entry)
	}
	for len(s.cache) > 1 && s.bytesFrom(s.cache[0].Index) > cacheBytes {
		s.cache[0] = raft.Log{}
		s.cache = s.cache[1:]
	}
	return nil
}

// DeleteRange implements raft.LogStore, for a range that includes either end of the log.
func (s *Store) DeleteRange(from, to uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	first, last := s.Bounds()
	from, to = max(from, first), min(to, last)
	if last == 0 || from > to {
		return nil
	}
	if from > first && to < last {
		return fmt.Errorf("writing %s: deleting entries %d to %d would leave a gap", s.path, from, to)
	}
	s.mutex.Lock()
	if from == first {
		s.first, s.offsets = to+1, s.offsets[to+1-first:]
	} else {
		s.offsets = s.offsets[:from-first+1]
	}
	s.cache = slices.DeleteFunc(s.cache, func(entry raft.Log) bool { return !s.holds(entry.Index) })
	s.mutex.Unlock()
	s.forgetSegments()
	return s.write(func() error { return s.backend.DeleteRange(from, to) })
}

func (s *Store) bytesFrom(index uint64) int64 {
	skipped := min(max(index, s.first)-s.first, s.length())
	return s.offsets[s.length()] - s.offsets[skipped]
}

// BytesAfter is the size of the entries that follow index.
func (s *Store) BytesAfter(index uint64) int64 {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.bytesFrom(index + 1)
}

// Reach is the first index from which the entries up to and including index fit in size bytes.
func (s *Store) Reach(index uint64, size int64) uint64 {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	end := s.offsets[s.length()] - s.bytesFrom(index+1)
	skipped, _ := slices.BinarySearch(s.offsets, end-size)
	return s.first + uint64(skipped)
}

// TrimStep deletes one bounded run of the entries before keep, and reports whether more remain.
// A snapshot must cover them.
func (s *Store) TrimStep(keep uint64) (more bool, err error) {
	s.mutex.RLock()
	first, empty := s.first, s.length() == 0
	fitting, _ := slices.BinarySearch(s.offsets, s.offsets[0]+stepBytes)
	s.mutex.RUnlock()
	if empty || first >= keep {
		return false, nil
	}
	end := min(keep, first+uint64(min(fitting, stepEntries)))
	return end < keep, s.DeleteRange(0, end-1)
}

// Align fits the log to a snapshot that ends at index and term. A log that does not continue the
// snapshot is a deposed leader's, also beyond the snapshot's end, so all of it is deleted.
//
// A Raft library that is running still remembers where that log ended, and would refuse every append
// for which it finds no entry to compare. Until the next append, GetLog therefore answers for those
// indexes with an entry of term 0, which conflicts with any leader's.
func (s *Store) Align(index, term uint64) error {
	first, last := s.Bounds()
	if first > index+1 {
		return s.damage(fmt.Errorf("it starts at entry %d, but the snapshot before it ends at %d", first, index))
	}
	continues, err := s.continues(index, term)
	if continues || err != nil {
		return err
	}
	if err := s.DeleteRange(0, last); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	remembered := max(last, s.discarded.last)
	s.discarded = span{}
	if remembered > index {
		s.discarded = span{after: index, last: remembered}
	}
	return nil
}

// continues reports whether the log has the entry at index and term, or starts with one that can follow it.
func (s *Store) continues(index, term uint64) (bool, error) {
	first, last := s.Bounds()
	if last == 0 || last < index {
		return false, nil
	}
	var entry raft.Log
	if first > index {
		err := s.GetLog(first, &entry)
		return entry.Term >= term, err
	}
	err := s.GetLog(index, &entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		// The log has just been trimmed up to the snapshot, which can happen only once.
		return s.continues(index, term)
	}
	return entry.Term == term, err
}

// WriteInProgress identifies the write under way, or is zero. The same answer for long means a hung disk.
func (s *Store) WriteInProgress() uint64 {
	if writes := s.writes.Load(); writes%2 == 1 {
		return writes
	}
	return 0
}

// Close releases the files.
func (s *Store) Close() error {
	if s.wrecked.Load() == nil {
		return s.guard(s.closeFiles)
	}
	// Closing may hang, and the node must still get to repair itself.
	closed := make(chan error, 1)
	go func() { closed <- s.recovering(s.closeFiles) }()
	select {
	case err := <-closed:
		return err
	case <-time.After(time.Second):
		return *s.wrecked.Load()
	}
}

func (s *Store) closeFiles() error {
	if s.votes == nil {
		return s.backend.Close()
	}
	return errors.Join(s.backend.Close(), s.votes.Close())
}
