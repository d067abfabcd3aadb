package wait

import (
	"context"
	"sync"
	"time"
)

const (
	// settleTicks is how long nothing must happen before a rest begins. It lets every loop see the last change twice.
	settleTicks = 9
	// roundTicks is how often the loops still run during a rest, for what changes unannounced, such as a file.
	roundTicks = 40
)

// Rest pauses the periodic work of a namespace in which nothing happens, so that a node can hold many.
// Only housekeeping may use it, never what detects a failure. A nil Rest never pauses. It is safe for concurrent use.
type Rest struct {
	mutex sync.Mutex
	// quiet counts the ticks since the last Stir.
	quiet int
	// round is closed when the loops should run. It is nil unless they rest.
	round chan time.Time
}

// Next is NextBeat, except that during a rest it waits for the next round or for Stir.
func (r *Rest) Next(period time.Duration) <-chan time.Time {
	if r == nil {
		return NextBeat(period)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.round == nil {
		return NextBeat(period)
	}
	return r.round
}

// Beat waits for Next, and reports false if the context ended first.
func (r *Rest) Beat(ctx context.Context, period time.Duration) bool {
	return until(ctx, r.Next(period))
}

// Stir ends a rest at once, and puts off the next.
func (r *Rest) Stir() {
	if r == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.quiet = 0
	r.release()
}

// NoteQuiet tells of a tick in which nothing has happened.
func (r *Rest) NoteQuiet() {
	if r == nil {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.quiet++
	if r.quiet >= settleTicks && (r.quiet-settleTicks)%roundTicks == 0 {
		r.release()
		r.round = make(chan time.Time)
	}
}

// release needs the mutex.
func (r *Rest) release() {
	if r.round != nil {
		close(r.round)
		r.round = nil
	}
}
