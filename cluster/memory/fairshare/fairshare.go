// Package fairshare divides some of a node's memory among its clients, so that the sum is bounded
// and greedy clients cannot leave a quiet one with nothing.
//
// Each client has a Share of a Pool, and three rules decide what it can take:
//   - Its first Floor bytes are always granted. The limit on connections bounds their sum.
//   - The last eighth of the pool is only for clients that have little.
//   - When such a client needs that part, the oldest messages that are still arriving are dropped.
//
// Everything is safe for concurrent use, and nothing waits.
package fairshare

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Floor is what a share can have however full its pool is.
	Floor = 64 << 10
	// modest is the most that a share can have and still draw on the reserve. It covers a batch of any size.
	modest = 4 << 20
	// Grace is how long an arrival is safe from being dropped, so that a burst of prompt senders drops none of them.
	Grace = time.Second
)

// Pool is a number of bytes for all clients together.
type Pool struct {
	limit int64

	mu   sync.Mutex
	used int64
	// arrivals holds each *Arrival that has neither ended nor been dropped, oldest first.
	arrivals list.List
	// returning is what the dropped arrivals still have, since their owners give it back a moment later.
	returning int64
}

// NewPool makes a pool of limit bytes.
func NewPool(limit int64) *Pool { return &Pool{limit: limit} }

// Limit is the size of the pool.
func (p *Pool) Limit() int64 { return p.limit }

// Used is what the shares have beyond their floors.
func (p *Pool) Used() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Most is what one share can take from a pool that is otherwise empty.
func (p *Pool) Most() int64 { return max(p.unreserved(), min(p.limit, modest-Floor)) + Floor }

func (p *Pool) unreserved() int64 { return p.limit - p.limit/8 }

// ceiling is how full a share of that size may make the pool.
func (p *Pool) ceiling(size int64) int64 {
	if size <= modest {
		return p.limit
	}
	return p.unreserved()
}

// Share is what one client has of a pool.
type Share struct {
	mu   sync.Mutex
	pool *Pool
	size int64
}

// NewShare makes an empty share.
func (p *Pool) NewShare() *Share { return &Share{pool: p} }

func aboveFloor(size int64) int64 { return max(size-Floor, 0) }

// change resizes the share if allowed agrees. That runs under the pool's lock, and only if the share grows above its floor.
func (s *Share) change(bytes int64, allowed func(p *Pool, growth int64) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if growth := aboveFloor(s.size+bytes) - aboveFloor(s.size); growth != 0 {
		s.pool.mu.Lock()
		defer s.pool.mu.Unlock()
		if growth > 0 && allowed != nil && !allowed(s.pool, growth) {
			return false
		}
		s.pool.used += growth
	}
	s.size += bytes
	return true
}

// Take adds to the share, and reports false if there is no room.
func (s *Share) Take(bytes int64) bool {
	return s.change(bytes, func(p *Pool, growth int64) bool {
		if p.used+growth <= p.unreserved() {
			return true
		}
		if s.size+bytes > modest {
			return false
		}
		p.dropArrivals(max(growth, p.used+growth-p.limit))
		return p.used+growth-p.returning <= p.limit
	})
}

// TakeAnySize is Take that lets one request go beyond the pool's limit, so that even one larger than the pool gets through.
func (s *Share) TakeAnySize(bytes int64) bool {
	return s.change(bytes, func(p *Pool, _ int64) bool { return p.used < p.ceiling(s.size+bytes) })
}

// Force adds bytes that are in memory already and cannot be given up.
func (s *Share) Force(bytes int64) { s.change(bytes, nil) }

// Give returns bytes that were taken.
func (s *Share) Give(bytes int64) { s.change(-bytes, nil) }

// Size is what the share has.
func (s *Share) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Crowded reports whether the pool has nothing left for this share.
func (s *Share) Crowded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool.Used() >= s.pool.ceiling(s.size)
}

// Pool is the pool that the share belongs to now.
func (s *Share) Pool() *Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pool
}

// MoveTo makes the share, with all that it has, one of another pool.
func (s *Share) MoveTo(pool *Pool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pool.add(-aboveFloor(s.size))
	s.pool = pool
	s.pool.add(aboveFloor(s.size))
}

func (p *Pool) add(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += bytes
}

// Arrival is a message or request that has come in part. Its sender could keep the memory for as long as it liked.
type Arrival struct {
	pool  *Pool
	place *list.Element
	began time.Time
	bytes atomic.Int64
	drop  func()
	// returning is the arrival's part of the pool's. The pool's lock guards it.
	returning int64
}

// Arrive notes a new arrival. If the pool needs its memory before End, drop runs once, on a goroutine
// of its own, and must make the owner refuse the message and give its bytes back.
func (p *Pool) Arrive(drop func()) *Arrival {
	arrival := &Arrival{pool: p, began: time.Now(), drop: drop}
	p.mu.Lock()
	defer p.mu.Unlock()
	arrival.place = p.arrivals.PushBack(arrival)
	return arrival
}

// Grow notes that the arrival's owner has taken more bytes for it.
func (a *Arrival) Grow(bytes int64) { a.bytes.Add(bytes) }

// End says that the arrival is whole, or gone. It can be called again.
func (a *Arrival) End() {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.pool.arrivals.Remove(a.place)
	a.pool.returning -= a.returning
	a.returning = 0
}

// dropArrivals tries to have so many bytes about to come back. The caller holds p.mu.
func (p *Pool) dropArrivals(needed int64) {
	for needed > p.returning && p.arrivals.Len() > 0 {
		oldest := p.arrivals.Front().Value.(*Arrival)
		if time.Since(oldest.began) < Grace {
			break
		}
		p.arrivals.Remove(oldest.place)
		// The bytes below its share's floor were never the pool's, so they do not count as coming back.
		oldest.returning = aboveFloor(oldest.bytes.Load())
		p.returning += oldest.returning
		go oldest.drop()
	}
}
