package broker

import (
	"cmp"
	"slices"
	"sync"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// maxReadied bounds the messages that a scanner has yet to hear of one by one.
const maxReadied = 16384

// scanners has a scanner for each queue that this node's receivers select from.
type scanners struct {
	// mu also guards the scanners' own fields, so that each hears all the news of an entry at once.
	mu   sync.Mutex
	open map[scannerKey]*scanner
	// answered has the Picks of the present entry. They are passed on after its grants.
	answered []*pick
	// ids is made when it is first needed.
	ids *correlationIDs
}

type scannerKey struct {
	stream Stream
	queue  fsm.QueueID
}

// scanner finds the messages that selectors want, and has the machine grant them. The selectors take turns on one
// goroutine, which runs only while there is news or a backlog to scan.
type scanner struct {
	scannerKey
	all *scanners

	selectors []*selector
	running   bool
	news      *news

	// taken has the messages of Picks that have no answer yet. Only the goroutine uses it.
	taken map[int64]struct{}
}

// news is what has happened since a scanner's last round.
type news struct {
	readied []int64
	// rewindTo, unless zero, is the lowest of the messages for which readied had no room.
	rewindTo int64
	// passThrough, unless zero, is what the machine holds for this node.
	passThrough int64
	answered    []*pick
	probes      map[*selector]*probe
}

type pick struct {
	fsm.Pick
	selector *selector
}

func (ss *scanners) add(r *Receiver, m *matcher) *selector {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if id, demanded := m.selector.CorrelationID(); demanded {
		if ss.ids == nil {
			ss.ids = new(correlationIDs)
		}
		m.ids, m.wantedID = ss.ids, hashID(id)
	}
	key := scannerKey{r.stream, r.queue}
	if ss.open[key] == nil {
		ss.open[key] = &scanner{scannerKey: key, all: ss, taken: map[int64]struct{}{}}
	}
	s := &selector{receiver: r, matcher: m, scanner: ss.open[key], next: 1}
	s.scanner.selectors = append(s.scanner.selectors, s)
	return s
}

// forgetIDs is for the end of a stream. The node may go on with another history, in which blobs have other contents.
func (ss *scanners) forgetIDs() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.ids = nil
}

// applied runs after every entry, once its grants have been passed on.
func (ss *scanners) applied(stream Stream, effects *fsm.Effects) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, p := range ss.answered {
		n := p.selector.scanner.wake()
		n.answered = append(n.answered, p)
	}
	ss.answered = nil
	for _, readied := range effects.Readied {
		if s := ss.open[scannerKey{stream, readied.Queue}]; s != nil {
			s.wake().addReadied(readied.Sequence)
		}
	}
	for _, held := range effects.Held {
		if s := ss.open[scannerKey{stream, held.Queue}]; s != nil && held.Epoch == stream.Epoch() {
			s.wake().passThrough = held.Through
		}
	}
}

func (n *news) addReadied(sequence int64) {
	if len(n.readied) < maxReadied {
		n.readied = append(n.readied, sequence)
	} else {
		n.rewindTo = min(cmp.Or(n.rewindTo, sequence), sequence)
	}
}

// wake has another round follow, and returns its news. It needs the lock.
func (s *scanner) wake() *news {
	if s.news == nil {
		s.news = new(news)
	}
	if !s.running {
		s.running = true
		go s.run()
	}
	return s.news
}

// credited says that the machine may have more credit for a selector.
func (s *scanner) credited() {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.wake()
}

// finishAfterScan takes over a probe that the machine has no more work for.
func (s *scanner) finishAfterScan(sel *selector, p *probe) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	n := s.wake()
	if n.probes == nil {
		n.probes = map[*selector]*probe{}
	}
	n.probes[sel] = p
}

// remove may be called more than once.
func (s *scanner) remove(sel *selector) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.selectors = slices.DeleteFunc(s.selectors, func(other *selector) bool { return other == sel })
	if len(s.selectors) == 0 && s.all.open[s.scannerKey] == s {
		delete(s.all.open, s.scannerKey)
	}
}

var sliceBuffers = sync.Pool{New: func() any { return new([sliceMessages]model.Envelope) }}

func (s *scanner) run() {
	buffer := sliceBuffers.Get().(*[sliceMessages]model.Envelope)
	defer sliceBuffers.Put(buffer)
	var recent *recentProperties
	for busy := false; ; {
		n, selectors := s.nextRound(busy)
		if n == nil {
			return
		}
		if recent == nil && len(selectors) > 1 {
			recent = new(recentProperties)
		}
		s.hear(n, selectors)
		busy = false
		for _, sel := range selectors {
			busy = s.serve(sel, buffer[:0], recent) || busy
		}
		if n.passThrough != 0 {
			s.stream.Submit(&fsm.Pass{Queue: s.queue, Through: n.passThrough}, nil)
		}
	}
}

// nextRound gives nil if the goroutine is to end.
func (s *scanner) nextRound(busy bool) (*news, []*selector) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if busy {
		s.wake()
	}
	n := s.news
	s.news, s.running = nil, n != nil
	if n == nil {
		return nil, nil
	}
	return n, slices.Clone(s.selectors)
}

func (s *scanner) hear(n *news, selectors []*selector) {
	for _, p := range n.answered {
		p.selector.picking = false
		for _, picked := range p.Messages {
			delete(s.taken, picked.Sequence)
		}
	}
	for sel, p := range n.probes {
		info, _ := p.flow.broker.state.entity(s.queue.Entity)
		sel.probe, sel.probeThrough = p, info.LastSequence
	}
	slices.Sort(n.readied)
	n.readied = slices.Compact(n.readied)
	for _, sel := range selectors {
		if n.rewindTo != 0 {
			sel.rewind(n.rewindTo)
		}
		sel.recheck(n.readied)
	}
}

// serve gives a selector one turn, and reports whether it needs another.
func (s *scanner) serve(sel *selector, buffer []model.Envelope, recent *recentProperties) (busy bool) {
	if sel.picking {
		return false
	}
	wanted, exhausted, err := sel.scan(buffer, s.taken, recent)
	switch {
	case err != nil:
		sel.receiver.terminate(AsError(err))
		return false
	case len(wanted) == 0:
		sel.finishProbe(exhausted)
		return !exhausted
	}
	for _, picked := range wanted {
		s.taken[picked.Sequence] = struct{}{}
	}
	sel.picking = true
	s.sendToBack(sel)
	p := &pick{fsm.Pick{Receiver: sel.receiver.id, Queue: s.queue, Messages: wanted}, sel}
	// If the command fails the stream has ended, and that closes the receiver.
	s.stream.Submit(&p.Pick, func(fsm.Result, error) {
		s.all.mu.Lock()
		defer s.all.mu.Unlock()
		s.all.answered = append(s.all.answered, p)
	})
	return false
}

// sendToBack lets receivers that want the same messages share them.
func (s *scanner) sendToBack(sel *selector) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if at := slices.Index(s.selectors, sel); at >= 0 {
		s.selectors = append(slices.Delete(s.selectors, at, at+1), sel)
	}
}
