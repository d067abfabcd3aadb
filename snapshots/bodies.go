package snapshots

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
)

var (
	// ErrNoBlob reports a part that was never stored, or has been freed.
	ErrNoBlob = errors.New("no such message body")
	// ErrClosed reports use after Close.
	ErrClosed = errors.New("the body store is closed")
)

const (
	defaultCacheBytes = 16 << 20
	// partOverhead is roughly what the cache's own records cost for each part.
	partOverhead = 128
)

// Options are shared by Bodies and Store.
type Options struct {
	Logger *slog.Logger
	// OnFailure hears of damage and disk errors found in the background. The node must then stop.
	OnFailure func(error)
	// CacheBytes bounds the memory of bodies not yet written to Pebble. The default is 16 MiB.
	CacheBytes int
}

// partKey is a blob and one of its parts in one word, which a map hashes and compares much faster than a struct.
type partKey uint64

// partBits is enough for a blob of 256 MiB.
const partBits = 10

func keyOf(blob fsm.BlobID, part uint32) partKey { return partKey(blob)<<partBits | partKey(part) }

func (k partKey) blob() fsm.BlobID { return fsm.BlobID(k >> partBits) }
func (k partKey) part() uint32     { return uint32(k & (1<<partBits - 1)) }

// arrival is the parts that came in one log entry. They share its memory, so the cache counts the
// whole entry until the last of them has gone.
type arrival struct {
	keys  []partKey
	live  int
	bytes int
	place *list.Element
}

type cachedPart struct {
	data    []byte
	arrival *arrival
}

// Bodies holds message bodies. A body freed soon after it arrived never reaches Pebble.
//
// One goroutine, the one that applies the log, calls Put, Free, Capture and Restore.
// The other methods are safe from any goroutine.
type Bodies struct {
	folder  string
	files   *tableFS
	options Options

	// Only the applying goroutine uses these.
	arrivals    list.List
	cachedBytes int
	// background is open while deletes or a checkpoint need Pebble to stay as it is.
	background <-chan struct{}

	tidy atomic.Bool

	mutex    sync.RWMutex
	database database
	closed   bool
	cache    map[partKey]cachedPart
	// freed and cutting are parts that Pebble may still hold, but must not return.
	freed   map[partKey]struct{}
	cutting []span
}

// NewBodies prepares a store in folder, which it owns. Restore must come before any other call.
func NewBodies(folder string, options Options) *Bodies {
	if options.CacheBytes == 0 {
		options.CacheBytes = defaultCacheBytes
	}
	return &Bodies{folder: folder, files: &tableFS{FS: vfs.Default, folder: filepath.Clean(folder)}, options: options}
}

// Put stores the parts of one log entry of entryBytes bytes. It keeps their memory, and does no I/O.
func (b *Bodies) Put(parts []fsm.StoredPart, entryBytes int) {
	if len(parts) == 0 {
		return
	}
	// The machine makes some parts itself, and those can outweigh the entry.
	partBytes := 0
	for _, part := range parts {
		partBytes += len(part.Data)
	}
	group := &arrival{keys: make([]partKey, len(parts)), live: len(parts), bytes: max(entryBytes, partBytes) + len(parts)*partOverhead}
	group.place = b.arrivals.PushBack(group)
	b.cachedBytes += group.bytes
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for i, part := range parts {
		group.keys[i] = keyOf(part.Blob, part.Part)
		b.cache[group.keys[i]] = cachedPart{part.Data, group}
	}
}

// Free forgets blobs, and writes out what no longer fits in the cache. Call it after every entry.
func (b *Bodies) Free(blobs []fsm.FreedBlob) error {
	if len(blobs) > 0 {
		b.mutex.Lock()
		for _, blob := range blobs {
			for part := range uint32(blob.Parts) {
				if key := keyOf(blob.Blob, part); !b.uncache(key) {
					b.freed[key] = struct{}{}
				}
			}
		}
		b.mutex.Unlock()
	}
	if b.background != nil {
		select {
		case <-b.background:
		default:
			if b.cachedBytes < 3*b.options.CacheBytes && len(b.freed) < 4*maxWaitingDeletes {
				return nil
			}
		}
	}
	if err := b.writeBack(); err != nil || len(b.freed) < maxWaitingDeletes {
		return err
	}
	_, err := b.startDeletes(false, func(database) error { return nil }, func(error) {})
	return err
}

func (b *Bodies) uncache(key partKey) bool {
	part, found := b.cache[key]
	if !found {
		return false
	}
	delete(b.cache, key)
	if part.arrival.live--; part.arrival.live == 0 {
		b.arrivals.Remove(part.arrival.place)
		b.cachedBytes -= part.arrival.bytes
	}
	return true
}

func (b *Bodies) awaitBackground() {
	if b.background != nil {
		<-b.background
		b.background = nil
	}
}

// writeBack moves the oldest parts to Pebble until the cache fits.
func (b *Bodies) writeBack() error {
	b.awaitBackground()
	for b.cachedBytes > b.options.CacheBytes {
		if err := b.writeBatch(); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bodies) writeBatch() error {
	db, err := b.borrow()
	if err != nil {
		return err
	}
	defer db.done()
	var evicted []partKey
	if err := db.write(func(changes batch) (err error) {
		evicted, err = b.fill(changes)
		return err
	}); err != nil {
		return err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, key := range evicted {
		b.uncache(key)
	}
	return nil
}

// fill puts the oldest parts into a batch, and returns them.
func (b *Bodies) fill(changes batch) (evicted []partKey, err error) {
	var encoded [keyBytes]byte
	excess := b.cachedBytes - b.options.CacheBytes
	for place := b.arrivals.Front(); excess > 0 && changes.Len() < batchBytes; place = place.Next() {
		group := place.Value.(*arrival)
		excess -= group.bytes
		for _, key := range group.keys {
			if part, live := b.cache[key]; live {
				evicted = append(evicted, key)
				if err := changes.Set(key.encode(&encoded), part.data, nil); err != nil {
					return nil, err
				}
			}
		}
	}
	return evicted, nil
}

// ReadPart returns bytes that the caller may keep, and must not change.
func (b *Bodies) ReadPart(blob fsm.BlobID, part uint32) ([]byte, error) {
	key := keyOf(blob, part)
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	if b.database == nil {
		return nil, ErrClosed
	}
	if cached, found := b.cache[key]; found {
		return cached.data, nil
	}
	if b.isFreed(key) {
		return nil, ErrNoBlob
	}
	data, err := b.database.get(key)
	if errors.Is(err, ErrNoBlob) {
		return nil, err
	}
	return data, pebbleError(b.folder, err)
}

// FirstPart implements fsm.Reader.
func (b *Bodies) FirstPart(blob fsm.BlobID) ([]byte, error) { return b.ReadPart(blob, 0) }

// borrow keeps Pebble open until the caller's done.
func (b *Bodies) borrow() (database, error) {
	b.mutex.RLock()
	defer b.mutex.RUnlock()
	if b.database == nil {
		return nil, ErrClosed
	}
	b.database.use()
	return b.database, nil
}

// DiskBytes is the size of Pebble's current tables.
func (b *Bodies) DiskBytes() int64 {
	db, err := b.borrow()
	if err != nil {
		return 0
	}
	defer db.done()
	return db.tableBytes()
}

// Compact rewrites Pebble's files without the bodies that the last snapshot deleted. It takes time in proportion to the live ones.
func (b *Bodies) Compact(ctx context.Context) error {
	db, err := b.borrow()
	if err != nil {
		return err
	}
	defer db.done()
	return pebbleError(b.folder, db.compact(ctx))
}

// detach closes Pebble once its borrowers have finished.
func (b *Bodies) detach(forGood bool) error {
	b.mutex.Lock()
	db := b.database
	b.database, b.closed = nil, b.closed || forGood
	b.mutex.Unlock()
	if db == nil {
		return nil
	}
	return db.close()
}

// Close writes nothing, since the next start discards the live store.
func (b *Bodies) Close() error { return b.detach(true) }
