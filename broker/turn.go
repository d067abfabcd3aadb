package broker

import (
	"sync"
	"time"
)

const (
	// turnsPerClient is how many links of a connection may have bytes fetched for them and not yet written.
	turnsPerClient = 4
	// longestTurn ends the turn of a link that has stalled.
	longestTurn = time.Second
)

// turns pace a connection's reads from the disk by its writes. If all its links fetched at once, their
// parts would push each other out of the store's memory before they were written, again and again.
type turns chan struct{}

// turn is one link's.
type turn struct {
	over chan struct{}
	once sync.Once
}

// start runs fetch on a goroutine once a turn is free, and then done. If the turn is ended first, only done runs.
func (ts turns) start(fetch, done func()) *turn {
	t := &turn{over: make(chan struct{})}
	go func() {
		select {
		case ts <- struct{}{}:
			defer func() { <-ts }()
			fetch()
		case <-t.over:
		}
		done()
		select {
		case <-t.over:
		case <-time.After(longestTurn):
		}
	}()
	return t
}

// end says that what was fetched has been used, or is no longer wanted. It may be called more than once, and on nil.
func (t *turn) end() {
	if t != nil {
		t.once.Do(func() { close(t.over) })
	}
}
