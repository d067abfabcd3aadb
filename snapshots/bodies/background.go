package bodies

import (
	"errors"
	"slices"

	"raftbus/fsm"
)

// Pebble may stall a write for as long as the disk needs to catch up. So the goroutine that applies
// the log never writes to it. It hands each change to a job, and jobs run one after another, in
// the order in which they were started. It waits for one only when memory has reached its bound.

// writeBytes is how much one job writes, so that the cache gets its room back in steps.
const writeBytes = 8 << 20

// job is one change to Pebble. err is set before ended closes.
type job struct {
	ended chan struct{}
	err   error
}

func (j *job) hasEnded() bool {
	select {
	case <-j.ended:
		return true
	default:
		return false
	}
}

// start runs change once the jobs before it have ended, and then finish, which may be nil. A change
// that fails leaves Pebble in an unknown state, so it fails all later jobs and stops the node.
// A failure of finish concerns this job alone.
func (b *Store) start(change, finish func(database) error) (*job, error) {
	db, err := b.borrow()
	if err != nil {
		return nil, err
	}
	previous, next := b.lastJob, &job{ended: make(chan struct{}), err: ErrClosed}
	b.lastJob = next
	go func() {
		// Pebble ends the goroutine on a fatal error, and only deferred calls run then.
		defer close(next.ended)
		defer db.done()
		if previous != nil {
			<-previous.ended
		}
		if b.unsound {
			return
		}
		b.unsound = true
		if err := change(db); err != nil {
			next.err = pebbleError(b.folder, err)
			if !errors.Is(err, ErrClosed) {
				b.options.OnFailure(next.err)
			}
			return
		}
		b.unsound = false
		if finish == nil {
			next.err = nil
		} else {
			next.err = pebbleError(b.folder, finish(db))
		}
	}()
	return next, nil
}

// writing is the parts that a job is copying to Pebble. They stay in the cache until it has ended.
type writing struct {
	*job
	parts []fsm.StoredPart
}

// writeBack keeps a job writing the oldest parts while the cache is over a third full. The rest of
// the cache takes what arrives while Pebble is slow, or is being checkpointed.
func (b *Store) writeBack() error {
	for {
		limit := b.cacheLimit()
		full := b.cachedBytes > limit
		if b.writing.job != nil {
			if !full && !b.writing.hasEnded() {
				return nil
			}
			if err := b.finishWrite(); err != nil {
				return err
			}
			continue
		}
		excess := b.cachedBytes - limit/3
		// A cache that has the room lets enough gather to make a table of its own.
		if excess <= 0 || limit/3 >= writeBytes && excess < writeBytes {
			return nil
		}
		if err := b.startWrite(min(excess, writeBytes)); err != nil {
			return err
		}
	}
}

func (b *Store) startWrite(bytes int) error {
	var parts []fsm.StoredPart
	for place := b.arrivals.Front(); bytes > 0; place = place.Next() {
		group := place.Value.(*arrival)
		group.written = true
		bytes -= group.bytes
		parts = slices.Grow(parts, group.live)
		for _, key := range group.keys {
			if part, live := b.cache.Get(key.row()); live {
				parts = append(parts, key.with(part.data))
			}
		}
	}
	started, err := b.start(func(db database) error { return db.store(parts) }, nil)
	b.writing = writing{started, parts}
	return err
}

func (b *Store) finishWrite() error {
	<-b.writing.ended
	if b.writing.err != nil {
		return b.writing.err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, part := range b.writing.parts {
		b.uncache(keyOf(part.Blob, part.Part))
	}
	b.writing = writing{}
	return nil
}
