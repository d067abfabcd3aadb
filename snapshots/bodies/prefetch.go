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

type prefetchedPart struct {
	data []byte
	// lists counts the calls of Prefetch that keep it.
	lists int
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
	if b.warmBytes <= b.options.CacheBytes/4 {
		return
	}
	seen := 0
	for place := b.arrivals.Back(); place != nil; place = place.Prev() {
		group := place.Value.(*arrival)
		if group.cold {
			return
		}
		seen += group.bytes
		if seen > b.options.CacheBytes/8 {
			group.cold = true
			b.warmBytes -= group.bytes
			b.MarkCold(slices.Max(group.keys).blob())
		}
	}
}

// FirstPart implements fsm.Reader. It waits for the disk if the blob is neither in the cache nor prefetched.
func (b *Store) FirstPart(blob model.BlobID) ([]byte, error) {
	b.mutex.RLock()
	part, found := b.prefetched[blob]
	b.mutex.RUnlock()
	if found {
		return part.data, nil
	}
	return b.ReadPart(blob, 0)
}

// Prefetch reads the first parts of blobs, and keeps them for FirstPart until the context ends.
// It passes over those that have been freed. After an error it keeps nothing.
func (b *Store) Prefetch(ctx context.Context, blobs []model.BlobID) error {
	parts := make([][]byte, len(blobs))
	var runs sync.WaitGroup
	var failures [prefetchRuns]error
	for run := range prefetchRuns {
		runs.Go(func() {
			from, end := run*len(blobs)/prefetchRuns, (run+1)*len(blobs)/prefetchRuns
			for i := from; i < end && failures[run] == nil; i++ {
				parts[i], failures[run] = b.readAhead(ctx, blobs[i])
			}
		})
	}
	runs.Wait()
	if err := cmp.Or(failures[:]...); err != nil {
		return err
	}
	b.keepPrefetched(blobs, parts, 1)
	context.AfterFunc(ctx, func() { b.keepPrefetched(blobs, parts, -1) })
	return nil
}

// readAhead is nil for a freed blob. It copies a part from the cache, which would keep its whole log entry in memory.
func (b *Store) readAhead(ctx context.Context, blob model.BlobID) ([]byte, error) {
	if data, found := b.PartInMemory(blob, 0); found {
		return bytes.Clone(data), nil
	}
	select {
	case b.prefetches <- struct{}{}:
		defer func() { <-b.prefetches }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := b.FirstPart(blob)
	if errors.Is(err, ErrNoBlob) {
		return nil, nil
	}
	return data, err
}

func (b *Store) keepPrefetched(blobs []model.BlobID, parts [][]byte, change int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for i, blob := range blobs {
		if parts[i] == nil {
			continue
		}
		if lists := b.prefetched[blob].lists + change; lists > 0 {
			b.prefetched[blob] = prefetchedPart{parts[i], lists}
		} else {
			delete(b.prefetched, blob)
		}
	}
}
