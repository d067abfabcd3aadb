package snapshots

import (
	"errors"
	"maps"
	"slices"
)

// A queue frees its oldest bodies while it stores new ones. Deleting those one by one would put both
// ends of the backlog into every new table, and Pebble would rewrite all that lies between. So deletes
// gather in memory, and a long run of them is cut out of the tables as a span, which rewrites nothing.
const (
	// maxWaitingDeletes is how many gather, unless a snapshot comes first.
	maxWaitingDeletes = 1 << 16
	// leastSpanParts is where a span is worth its write to Pebble's manifest.
	leastSpanParts = 1024
	// maxRaggedParts bounds the deletes beyond the last span that wait for their neighbours.
	maxRaggedParts = 4096
)

// span covers whole blobs, all freed, from start up to but not including end.
type span struct{ start, end partKey }

func (s span) covers(key partKey) bool { return s.start <= key && key < s.end }

// planDeletes divides sorted keys into spans and the rest. ragged are those after the last span:
// receivers settle a little out of order, so they will probably be part of the next.
func planDeletes(keys []partKey) (spans []span, single, ragged []partKey) {
	for len(keys) > 0 {
		length := 1
		for length < len(keys) && keys[length].blob()-keys[length-1].blob() <= 1 {
			length++
		}
		if run := keys[:length]; length >= leastSpanParts {
			spans = append(spans, span{keyOf(run[0].blob(), 0), keyOf(run[length-1].blob()+1, 0)})
			single, ragged = append(single, ragged...), nil
		} else {
			ragged = append(ragged, run...)
		}
		keys = keys[length:]
	}
	if len(spans) == 0 || len(ragged) > maxRaggedParts {
		return spans, append(single, ragged...), nil
	}
	return spans, single, ragged
}

// Tidy has the next snapshot leave no delete waiting, so that a Compact after it frees all it can.
func (b *Bodies) Tidy() { b.tidy.Store(true) }

// startDeletes writes the single deletes, and starts cutting the spans out in the background, followed by
// then. Writes to Pebble wait until that has ended. The channel is closed once finished has heard the outcome.
func (b *Bodies) startDeletes(all bool, then func(database) error, finished func(error)) (<-chan struct{}, error) {
	b.awaitBackground()
	db, err := b.borrow()
	if err != nil {
		return nil, err
	}
	spans, single, ragged := planDeletes(slices.Sorted(maps.Keys(b.freed)))
	if all {
		single, ragged = append(single, ragged...), nil
	}
	if err := db.delete(single); err != nil {
		db.done()
		return nil, err
	}
	waiting := make(map[partKey]struct{}, len(b.freed))
	for _, key := range ragged {
		waiting[key] = struct{}{}
	}
	b.mutex.Lock()
	b.freed, b.cutting = waiting, spans
	b.mutex.Unlock()
	ended := make(chan struct{})
	b.background = ended
	go func() {
		outcome := ErrClosed
		defer close(ended)
		defer db.done()
		// Pebble ends the goroutine on a fatal error.
		defer func() { finished(outcome) }()
		err := db.cut(spans)
		if err == nil {
			err = then(db)
		} else if !errors.Is(err, ErrClosed) {
			// Nothing remembers these deletes, so the bodies would stay for good.
			b.options.OnFailure(pebbleError(b.folder, err))
		}
		outcome = pebbleError(b.folder, err)
	}()
	return ended, nil
}

// isFreed needs the mutex.
func (b *Bodies) isFreed(key partKey) bool {
	_, waiting := b.freed[key]
	return waiting || slices.ContainsFunc(b.cutting, func(s span) bool { return s.covers(key) })
}
