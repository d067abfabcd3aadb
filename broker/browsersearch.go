package broker

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

const (
	// browseAhead is how many messages a search finds at a time, and how many may wait before it stops.
	browseAhead = 32
	// browseRest is the least time between two looks at the end of a queue, unless the client asks.
	browseRest = 100 * time.Millisecond
	// maxBrowseScans is how many of a node's browsers may read messages for their selectors at once.
	maxBrowseScans = 2
)

// browsing is what a node's browsers share.
type browsing struct {
	scans chan struct{}
	// applied is nil unless someone waits for the next entry.
	applied atomic.Pointer[chan struct{}]
}

// nextChange is closed when the state next changes.
func (b *browsing) nextChange() <-chan struct{} {
	for {
		if waiting := b.applied.Load(); waiting != nil {
			return *waiting
		}
		b.applied.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (b *browsing) changed() {
	if waiting := b.applied.Swap(nil); waiting != nil {
		close(*waiting)
	}
}

// browserSearch finds a browser's messages, on a goroutine of its own since that may wait for the disk.
type browserSearch struct {
	browser *Browser
	// matcher is nil without a selector.
	matcher *matcher
	next    int64
	// barrierFor is the last drain that a barrier was passed for.
	barrierFor *browserDrain
}

func (s *browserSearch) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.step(ctx); err != nil {
			s.browser.terminate(AsError(err))
			return
		}
	}
}

func (s *browserSearch) step(ctx context.Context) error {
	b, broker := s.browser, s.browser.client.broker
	b.mu.Lock()
	wanted, drain := b.credit > 0 && len(b.found.waiting) < browseAhead, b.drain
	b.mu.Unlock()
	if !wanted {
		s.rest(ctx, nil)
		return nil
	}
	change := broker.browsing.nextChange()
	found, atEnd, err := s.search(ctx)
	if err != nil {
		return err
	}
	completes := atEnd && drain != nil && s.barrierFor == drain
	b.mu.Lock()
	if !b.closed {
		b.found.waiting = append(b.found.waiting, found...)
	}
	if completes {
		drain.complete = true
	}
	b.mu.Unlock()
	if completes || len(found) > 0 {
		b.options.OnReady()
	}
	switch {
	case !atEnd:
	case drain != nil && !completes:
		s.barrierFor = drain
		return broker.state.barrier(ctx)
	default:
		s.rest(ctx, change)
	}
	return nil
}

// rest waits until the client wants something, or for a while after a change.
func (s *browserSearch) rest(ctx context.Context, change <-chan struct{}) {
	var rested <-chan time.Time
	for {
		select {
		case <-change:
			change, rested = nil, time.After(browseRest)
			continue
		case <-rested:
		case <-s.browser.wake:
		case <-ctx.Done():
		}
		return
	}
}

// search looks at one slice of the queue. It is at the end if there was nothing to look at.
func (s *browserSearch) search(ctx context.Context) (found []model.Envelope, atEnd bool, err error) {
	b, broker := s.browser, s.browser.client.broker
	var (
		candidates []model.Envelope
		refusal    *Error
		from       = s.next
	)
	err = broker.wholeViews.view(ctx, b.queue.Entity, func(m *fsm.Machine) {
		candidates, refusal = m.AppendQueued(make([]model.Envelope, 0, browseAhead), b.queue, from)
	})
	switch {
	case err != nil:
		return nil, false, err
	case refusal != nil || len(candidates) == 0:
		return nil, true, plain(refusal)
	case s.matcher == nil:
		s.next = candidates[len(candidates)-1].Sequence + 1
		return candidates, false, nil
	}
	select {
	case broker.browsing.scans <- struct{}{}:
		found, err = s.match(candidates)
		<-broker.browsing.scans
	case <-ctx.Done():
	}
	if errors.Is(err, errGone) {
		// The state will soon say whether the message was removed or only changed.
		pause(ctx)
		err = nil
	}
	return found, false, err
}

func (s *browserSearch) match(candidates []model.Envelope) (found []model.Envelope, err error) {
	for i, began := 0, time.Now(); i < len(candidates) && (i == 0 || time.Since(began) < sliceTime); i++ {
		matched, err := s.matcher.matches(&candidates[i], nil)
		if err != nil {
			return found, err
		}
		if matched {
			found = append(found, candidates[i])
		}
		s.next = candidates[i].Sequence + 1
	}
	return found, nil
}
