// Package fairshare divides some of a node's memory among its clients, so that the sum is bounded
// and greedy clients cannot leave a quiet one with nothing.
//
// Each client has a Share of a Pool, and four rules decide what it can take:
//   - Its first Floor bytes are granted however full the pool is, from a spare room of half the pool's size.
//     Only when hundreds of clients have filled that do floors count as use of the pool.
//   - A little of the floor is never counted or refused. The limit on connections bounds its sum.
//   - The last eighth of the pool is only for clients that have little.
//   - When such a client needs that part, the oldest messages that are still arriving are dropped.
//
// Each namespace has pools of its own, which shrink by what a Ledger says that the others use.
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
	// Floor is what a share can have however much a few greedy ones have taken.
	Floor = 64 << 10
	// usualLeast is what a share can have in any case. It covers a token, a small reply or a small request.
	usualLeast = 2 << 10
	// leastSpare is the room for floors beside the smallest pool.
	leastSpare = 1 << 20
	// modest is the most that a share can have and still draw on the reserve. It covers a batch of any size.
	modest = 4 << 20
	// Grace is how long an arrival is safe from being dropped, so that a burst of prompt senders drops none of them.
	Grace = time.Second
)

// Pool is a number of bytes for all clients of a namespace together.
type Pool struct {
	part *Part

	mu sync.Mutex
	// limit is the part's, as of the last lock.
	limit int64
	// aboveFloors is what the shares have beyond their floors, and inFloors what they have between their least and their floors.
	aboveFloors, inFloors int64
	// arrivals holds each *Arrival that has neither ended nor been dropped, oldest first.
	arrivals list.List
	// returning is what the dropped arrivals still have, since their owners give it back a moment later.
	returning int64
}

// NewPool makes a pool of limit bytes that no other namespace affects.
func NewPool(limit int64) *Pool { return (*Ledger)(nil).NewPool("", limit) }

// NewPool makes a namespace's pool for a kind of room, of which it has total bytes while the others use none.
func (l *Ledger) NewPool(kind string, total int64) *Pool { return &Pool{part: l.Part(kind, total)} }

// Limit is the size of the pool while no other namespace uses its kind.
func (p *Pool) Limit() int64 { return p.part.Total() }

// lock and unlock go around whatever reads the limit or changes the use, and keep both in step with the ledger.
func (p *Pool) lock() {
	p.mu.Lock()
	p.limit = p.part.Limit()
}

func (p *Pool) unlock() {
	p.part.Set(p.used())
	p.mu.Unlock()
}

// Used is what the shares have beyond their floors, and those floors that the spare room does not hold.
func (p *Pool) Used() int64 {
	p.lock()
	defer p.unlock()
	return p.used()
}

func (p *Pool) used() int64 { return p.aboveFloors + max(p.inFloors-max(p.limit/2, leastSpare), 0) }

// Most is what one share can take from a pool that is otherwise empty.
func (p *Pool) Most() int64 { return max(unreserved(p.Limit()), min(p.Limit(), modest-Floor)) + Floor }

func unreserved(limit int64) int64 { return limit - limit/8 }

// ceiling is how full a share of that size may make the pool.
func (p *Pool) ceiling(size int64) int64 {
	if size <= modest {
		return p.limit
	}
	return unreserved(p.limit)
}

// Share is what one client has of a pool.
type Share struct {
	least int64

	mu   sync.Mutex
	pool *Pool
	size int64
}

// NewShare makes an empty share.
func (p *Pool) NewShare() *Share { return p.NewShareWithLeast(usualLeast) }

// NewShareWithLeast is NewShare for a client that must have least bytes in any case, which is no more than Floor.
func (p *Pool) NewShareWithLeast(least int64) *Share { return &Share{pool: p, least: least} }

func aboveFloor(size int64) int64 { return max(size-Floor, 0) }

func (s *Share) inFloor(size int64) int64 { return max(min(size, Floor)-s.least, 0) }

// count tells the pool that the share goes from one size to another. It needs both their locks.
func (s *Share) count(from, to int64) {
	s.pool.aboveFloors += aboveFloor(to) - aboveFloor(from)
	s.pool.inFloors += s.inFloor(to) - s.inFloor(from)
}

// change resizes the share if allowed agrees. That runs under the pool's lock, and only if the pool's use would grow.
func (s *Share) change(bytes int64, allowed func(p *Pool, used, growth int64) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, size := s.pool, s.size+bytes; max(s.size, size) > s.least {
		p.lock()
		defer p.unlock()
		used := p.used()
		s.count(s.size, size)
		if growth := p.used() - used; growth > 0 && allowed != nil && !allowed(p, used, growth) {
			s.count(size, s.size)
			return false
		}
	}
	s.size += bytes
	return true
}

// Take adds to the share, and reports false if there is no room.
func (s *Share) Take(bytes int64) bool {
	return s.change(bytes, func(p *Pool, used, growth int64) bool {
		if used+growth <= unreserved(p.limit) {
			return true
		}
		if s.size+bytes > modest {
			return false
		}
		p.dropArrivals(max(growth, used+growth-p.limit))
		return used+growth-p.returning <= p.limit
	})
}

// TakeAnySize is Take that lets one request go beyond the pool's limit, so that even one larger than the pool gets through.
func (s *Share) TakeAnySize(bytes int64) bool {
	return s.change(bytes, func(p *Pool, used, _ int64) bool { return used < p.ceiling(s.size+bytes) })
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
	s.pool.lock()
	defer s.pool.unlock()
	return s.pool.used() >= s.pool.ceiling(s.size)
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
	s.recount(s.size, 0)
	s.pool = pool
	s.recount(0, s.size)
}

func (s *Share) recount(from, to int64) {
	s.pool.lock()
	defer s.pool.unlock()
	s.count(from, to)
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
		// The bytes below its share's floor come back to the pool only while floors count as its use.
		bytes := oldest.bytes.Load()
		oldest.returning = aboveFloor(bytes)
		if p.used() > p.aboveFloors {
			oldest.returning = max(bytes-usualLeast, 0)
		}
		p.returning += oldest.returning
		go oldest.drop()
	}
}
