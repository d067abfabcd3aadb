package bodies

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"raftbus/fsm/model"
)

// The state machine reads the first parts of blobs while the log is applied, where a wait for the disk
// would stop every queue. So the store tells it which blobs are cold, and reads those ahead when asked.

const (
	// maxPrefetches bounds the reads ahead that are at the disk. They take no place from deliveries.
	maxPrefetches = 16
	// prefetchRuns is how many goroutines share one list. Each takes neighbours, which are mostly in one block.
	prefetchRuns = 4
)

// prefetchedPart is a first part that is kept in memory once it has been read.
type prefetchedPart struct {
	// lists counts the calls of Prefetch that want it. The store's mutex guards it.
	lists int
	// mutex is held during the read. An applier that comes a moment too early waits for that read to end, and starts no other.
	mutex sync.Mutex
	data  []byte
}

// ColdThrough is a blob after which all are in the cache, and will be for a while.
func (b *Store) ColdThrough() model.BlobID { return model.BlobID(b.coldThrough.Load()) }

// MarkCold raises ColdThrough. The goroutine that applies the log calls it, for the blobs that Replace has brought.
func (b *Store) MarkCold(through model.BlobID) {
	b.coldThrough.Store(uint64(max(through, b.ColdThrough())))
}

// coolOldest raises ColdThrough before writeBack, which begins at a third of the cache, takes those parts out.
// It moves in large steps, since each costs a command in the log.
func (b *Store) coolOldest() {
	if limit := b.cacheLimit(); b.warmBytes > limit/4 {
		b.coolBeyond(limit / 8)
	}
}

// coolBeyond marks all but the newest so many bytes as cold.
func (b *Store) coolBeyond(warmBytes int) {
	seen := 0
	for place := b.arrivals.Back(); place != nil; place = place.Prev() {
		group := place.Value.(*arrival)
		if group.cold {
			return
		}
		seen += group.bytes
		if seen > warmBytes {
			group.cold = true
			b.warmBytes -= group.bytes
			b.MarkCold(slices.Max(group.keys).blob())
		}
	}
}

// FirstPart implements fsm.Reader. It waits for the disk if the blob is neither in the cache nor prefetched.
func (b *Store) FirstPart(blob model.BlobID) ([]byte, error) {
	b.mutex.RLock()
	part := b.prefetched[blob]
	b.mutex.RUnlock()
	if part == nil {
		return b.ReadPart(blob, 0)
	}
	part.mutex.Lock()
	defer part.mutex.Unlock()
	if part.data != nil {
		return part.data, nil
	}
	var err error
	if data, found := b.PartInMemory(blob, 0); found {
		// A part in the cache shares the memory of its whole log entry.
		part.data = bytes.Clone(data)
	} else {
		part.data, err = b.ReadPart(blob, 0)
	}
	return part.data, err
}

// Prefetch reads the first parts of blobs, and keeps them for FirstPart until the context ends.
// It passes over those that have been freed. After an error it keeps nothing.
func (b *Store) Prefetch(ctx context.Context, blobs []model.BlobID) error {
	b.countPrefetched(blobs, 1)
	var runs sync.WaitGroup
	var failures [prefetchRuns]error
	for run := range prefetchRuns {
		runs.Go(func() {
			failures[run] = b.readAhead(ctx, blobs[run*len(blobs)/prefetchRuns:(run+1)*len(blobs)/prefetchRuns])
		})
	}
	runs.Wait()
	if err := cmp.Or(failures[:]...); err != nil {
		b.countPrefetched(blobs, -1)
		return err
	}
	context.AfterFunc(ctx, func() { b.countPrefetched(blobs, -1) })
	return nil
}

func (b *Store) readAhead(ctx context.Context, blobs []model.BlobID) error {
	for _, blob := range blobs {
		select {
		case b.prefetches <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		_, err := b.FirstPart(blob)
		<-b.prefetches
		if err := cmp.Or(ctx.Err(), err); err != nil && !errors.Is(err, ErrNoBlob) {
			return err
		}
	}
	return nil
}

func (b *Store) countPrefetched(blobs []model.BlobID, change int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, blob := range blobs {
		if b.prefetched[blob] == nil {
			b.prefetched[blob] = new(prefetchedPart)
		}
		b.prefetched[blob].lists += change
		if b.prefetched[blob].lists == 0 {
			delete(b.prefetched, blob)
		}
	}
}
