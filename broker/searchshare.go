package broker

import (
	"context"
	"runtime"
	"time"

	"raftbus/cluster/wait"
	"raftbus/fsm/model"
)

const (
	// maxSearches is how many pages a node works on at once.
	maxSearches = 32
	// coresPerSearch is how many of a node's cores it takes for one more search to read at the same time.
	coresPerSearch = 4
	// restFactor is how much longer than it has worked a search rests, if other clients were active meanwhile.
	restFactor = 3
)

var errTooManySearches = model.Errorf(Busy, "This node is working on %d searches already. Try again.", maxSearches)

// searching is what a node's searches share. However many there are, they take turns on a quarter of the
// cores, or on one. While the log moves, which it does for every send and receive, they use a quarter of that.
type searching struct {
	state state
	// admitted has an item for each search, and reading for each whose turn it is.
	admitted, reading chan struct{}
}

func newSearching(s state) searching {
	return searching{state: s, admitted: make(chan struct{}, maxSearches), reading: make(chan struct{}, max(runtime.GOMAXPROCS(0)/coresPerSearch, 1))}
}

// searchShare is one search's part of the node's time.
type searchShare struct {
	*searching
	// began is when its turn did, or zero while it has none. index is the log's at that time.
	began time.Time
	index uint64
}

// admit waits for the first turn. The caller must close the share.
func (s *searching) admit(ctx context.Context) (*searchShare, error) {
	select {
	case s.admitted <- struct{}{}:
	default:
		return nil, errTooManySearches
	}
	share := &searchShare{searching: s}
	if err := share.awaitTurn(ctx); err != nil {
		share.close()
		return nil, err
	}
	return share, nil
}

func (s *searchShare) awaitTurn(ctx context.Context) error {
	select {
	case s.reading <- struct{}{}:
	case <-ctx.Done():
		return errTimedOut
	}
	s.began, s.index = time.Now(), s.state.index()
	if ctx.Err() != nil {
		return errTimedOut
	}
	return nil
}

// yieldIfDue ends a turn that has lasted a slice, and waits for the next. It is cheap enough to call for each message.
func (s *searchShare) yieldIfDue(ctx context.Context) error {
	worked := time.Since(s.began)
	if worked < sliceTime {
		return nil
	}
	if s.state.index() != s.index {
		// It rests within its turn, or another search would take the time. A long turn was spent waiting for the disk, not working.
		wait.For(ctx, restFactor*min(worked, 4*sliceTime))
	}
	s.endTurn()
	runtime.Gosched()
	return s.awaitTurn(ctx)
}

func (s *searchShare) endTurn() {
	if !s.began.IsZero() {
		s.began = time.Time{}
		<-s.reading
	}
}

func (s *searchShare) close() {
	s.endTurn()
	<-s.admitted
}
