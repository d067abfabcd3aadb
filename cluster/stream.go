package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/fsm"
)

const (
	// bulkBudget bounds the bytes of sends that are numbered and not yet applied, and so what any other command waits behind.
	bulkBudget = 1 << 20
	// leastYieldBytes of sends are under way before any gives way to receivers, so a light load never waits.
	leastYieldBytes = 64 << 10
	// batchBytes is where a batch is cut.
	batchBytes = 256 << 10
	// MaxCommandBytes bounds an encoded command, so that no entry is ever large.
	MaxCommandBytes = 8 << 20
	arenaBytes      = 64 << 10
)

// ErrTooLarge refuses a command over MaxCommandBytes. It was not applied.
var ErrTooLarge = errors.New("the command is too large for the log")

type pending struct {
	encoded []byte
	done    func(fsm.Result, error)
	bulk    bool
}

// Stream is this node's ordered sequence of commands, for one epoch. It is safe for concurrent use.
//
// It ends when its lease ends, after a snapshot install, on Close, or when nothing pending has been
// applied for Config.PendingTimeout. All that is pending then fails with ErrUnavailable.
type Stream struct {
	cluster *Cluster
	nonce   [16]byte
	epoch   atomic.Uint64

	mutex sync.Mutex
	ended bool
	// numbered[i] has the number applied+1+i.
	applied  uint64
	numbered []pending
	// waiting are the sends that the budget has no room for.
	waiting   []pending
	bulkBytes int
	// waitingBytes is the size of waiting, and yielding the number of entries for which sends still give way to receivers.
	waitingBytes, yielding int
	// arena is free memory to encode into, which saves an allocation for each command.
	arena []byte
	// stalled is how long commands have been pending with none applied.
	stalled time.Duration

	// finished is scratch space for the applying goroutine.
	finished []pending
}

func newStream(c *Cluster) *Stream {
	s := &Stream{cluster: c}
	_, _ = rand.Read(s.nonce[:])
	return s
}

// Stream returns the current stream. It never blocks: commands queue while the stream registers.
func (c *Cluster) Stream() *Stream { return c.stream.Load() }

// Epoch is zero until the stream has registered.
func (s *Stream) Epoch() fsm.Epoch { return fsm.Epoch(s.epoch.Load()) }

// Submit encodes a command and queues it, in call order. It never blocks. Unless nil, done runs
// exactly once, never inside Submit. It may call Submit and View, and must not wait for the cluster.
func (s *Stream) Submit(command fsm.Command, done func(fsm.Result, error)) {
	s.submit(command, pending{done: done})
}

// SubmitBulk is Submit for sends. They keep their order among themselves, but wait for room in a
// byte budget, so Submit overtakes them. The caller bounds how much waits.
func (s *Stream) SubmitBulk(command fsm.Command, done func(fsm.Result, error)) {
	s.submit(command, pending{done: done, bulk: true})
}

func (s *Stream) submit(command fsm.Command, item pending) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.ended {
		go item.fail(ErrUnavailable)
		return
	}
	if item.encoded = s.encode(command); len(item.encoded) > MaxCommandBytes {
		go item.fail(ErrTooLarge)
		return
	}
	if item.bulk && (len(s.waiting) > 0 || !s.hasRoomForBulk()) {
		s.waiting, s.waitingBytes = append(s.waiting, item), s.waitingBytes+len(item.encoded)
		return
	}
	s.number(item)
}

// hasRoomForBulk keeps a quarter of the sends back while receivers are behind. On busy nodes that lets
// them catch up, and a message that is taken soon costs far less than one that goes through the body store.
func (s *Stream) hasRoomForBulk() bool {
	if s.yielding > 0 && s.bulkBytes >= leastYieldBytes && s.bulkBytes >= 3*s.waitingBytes {
		return false
	}
	return s.bulkBytes < bulkBudget
}

// noteReceivers is told of every entry. Not each has grants, so one that finds receivers behind counts for a few.
func (s *Stream) noteReceivers(behind bool) {
	const entries = 8
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.yielding = max(s.yielding-1, 0); behind {
		s.yielding = entries
	}
}

func (p pending) fail(err error) {
	if p.done != nil {
		var none fsm.Result
		p.done(none, err)
	}
}

func (s *Stream) encode(command fsm.Command) []byte {
	if cap(s.arena) < arenaBytes/16 {
		s.arena = make([]byte, 0, arenaBytes)
	}
	encoded := fsm.AppendCommand(s.arena, command)
	// A command that outgrew the arena has moved to memory of its own.
	if cap(encoded) == cap(s.arena) {
		s.arena = encoded[len(encoded):]
	}
	return encoded
}

func (s *Stream) number(item pending) {
	if item.bulk {
		s.bulkBytes += len(item.encoded)
	}
	s.numbered = append(s.numbered, item)
	s.cluster.unsent.raise()
}

// adopt takes the epoch of this stream's own Register, and of no other: a replay shows those of earlier runs too.
func (s *Stream) adopt(registration fsm.Registration) bool {
	if registration.Nonce != s.nonce || !s.epoch.CompareAndSwap(0, uint64(registration.Epoch)) {
		return false
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stalled = 0
	s.cluster.unsent.raise()
	return true
}

// complete runs the callbacks of this stream's commands among an entry's outcomes.
func (s *Stream) complete(outcomes []fsm.Outcome) error {
	epoch := s.Epoch()
	if epoch == 0 || len(outcomes) == 0 {
		return nil
	}
	if err := s.takeFinished(epoch, outcomes); err != nil {
		return err
	}
	next := 0
	for i := 0; next < len(s.finished); i++ {
		if outcomes[i].Epoch != epoch {
			continue
		}
		if done := s.finished[next].done; done != nil {
			done(outcomes[i].Result, nil)
		}
		next++
	}
	clear(s.finished)
	s.finished = s.finished[:0]
	return nil
}

func (s *Stream) takeFinished(epoch fsm.Epoch, outcomes []fsm.Outcome) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.ended {
		return nil
	}
	for i := range outcomes {
		if outcomes[i].Epoch != epoch {
			continue
		}
		if number := outcomes[i].Number; number != s.applied+1 || len(s.numbered) == 0 {
			return fmt.Errorf("epoch %d applied command %d, with %d pending after %d", epoch, number, len(s.numbered), s.applied)
		}
		item := popFront(&s.numbered)
		if item.bulk {
			s.bulkBytes -= len(item.encoded)
		}
		s.applied, s.stalled, s.finished = s.applied+1, 0, append(s.finished, item)
	}
	for len(s.waiting) > 0 && s.hasRoomForBulk() {
		item := popFront(&s.waiting)
		s.waitingBytes -= len(item.encoded)
		s.number(item)
	}
	return nil
}

func popFront(queue *[]pending) pending {
	item := (*queue)[0]
	(*queue)[0] = pending{}
	*queue = (*queue)[1:]
	return item
}

// stall adds a span to the wait of the pending commands, and returns their whole wait.
func (s *Stream) stall(span time.Duration) time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.numbered) > 0 {
		s.stalled += span
	}
	return s.stalled
}

// endStream ends a stream, unless it has ended already.
func (c *Cluster) endStream(s *Stream, reason string) {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	c.replaceStream(s, reason)
}

// replaceStream is endStream for a caller that holds the announcing lock.
func (c *Cluster) replaceStream(s *Stream, reason string) {
	if c.running.Err() == nil && c.Stream() == s {
		if s.Epoch() != 0 {
			c.logger.Warn("this node is registering again, and its clients must reopen their links", "reason", reason)
		}
		c.stream.Store(newStream(c))
		c.unsent.raise()
	}
	s.mutex.Lock()
	endedBefore, abandoned := s.ended, append(s.numbered, s.waiting...)
	s.ended, s.numbered, s.waiting = true, nil, nil
	s.mutex.Unlock()
	if endedBefore {
		return
	}
	for _, item := range abandoned {
		item.fail(ErrUnavailable)
	}
	for _, observer := range c.observers {
		observer.StreamEnded(s)
	}
}

// unnumbered appends a batch of one command that belongs to no stream.
func unnumbered(buffer []byte, command fsm.Command) []byte {
	return fsm.AppendBatch(buffer, 0, 0, 1, fsm.AppendCommand(nil, command))
}

// commit submits a command that the machine never refuses, and waits until it has been applied here.
func (c *Cluster) commit(ctx context.Context, command fsm.Command) error {
	done := make(chan error, 1)
	c.Stream().Submit(command, func(_ fsm.Result, err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ErrUnavailable
	}
}
