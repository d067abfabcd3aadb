// Package inflow charges the node's memory for input that has come in part: an AMQP frame, or the headers of an HTTP request.
//
// Neither can be refused, since the client has not yet said what it wants. So a connection that finds no room
// is not read until there is some, and one whose client has stalled is dropped when another needs the room.
package inflow

import (
	"sync"
	"time"

	"raftbus/cluster/memory/fairshare"
)

const (
	// patience is how long a connection waits for room. SDKs give up after 60 s.
	patience = 45 * time.Second
	// retryInterval is how often it asks. Asking is also what makes the pool drop stalled clients.
	retryInterval = fairshare.Grace / 20
)

// Buffer is what one connection's partial input has of a pool. It is safe for concurrent use.
type Buffer struct {
	share *fairshare.Share
	least int64
	drop  func()

	mu     sync.Mutex
	closed bool
	// arrival is set while it is up to the client when the memory comes back.
	arrival *fairshare.Arrival
}

// NewBuffer makes an empty buffer that can have least bytes in any case. drop must end the connection, and so lead to Release.
func NewBuffer(pool *fairshare.Pool, least int64, drop func()) *Buffer {
	return &Buffer{share: pool.NewShareWithLeast(least), least: least, drop: drop}
}

// MoveTo makes an empty buffer one of another pool.
func (b *Buffer) MoveTo(pool *fairshare.Pool) { b.share.MoveTo(pool) }

// Grow waits for room for more bytes, and reports false if none came or the buffer was closed. It implies AwaitClient.
func (b *Buffer) Grow(bytes int64) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(retryInterval) {
		if taken, closed := b.tryGrow(bytes); taken || closed {
			return taken
		}
	}
	return false
}

func (b *Buffer) tryGrow(bytes int64) (taken, closed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || !b.share.Take(bytes) {
		return false, b.closed
	}
	if b.arrival != nil {
		b.arrival.Grow(bytes)
	}
	b.awaitClient()
	return true, false
}

// AwaitClient says that the memory stays in use until the client does something, so that the connection may be dropped.
func (b *Buffer) AwaitClient() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.awaitClient()
}

func (b *Buffer) awaitClient() {
	size := b.share.Size()
	if b.arrival != nil || size <= b.least {
		return
	}
	var arrival *fairshare.Arrival
	arrival = b.share.Pool().Arrive(func() {
		b.mu.Lock()
		stalled := b.arrival == arrival
		b.closed = b.closed || stalled
		b.mu.Unlock()
		if stalled {
			b.drop()
		}
	})
	arrival.Grow(size)
	b.arrival = arrival
}

// AwaitNode says that the client has done its part, so that the connection is not dropped however slow the node is.
func (b *Buffer) AwaitNode() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endArrival()
}

func (b *Buffer) endArrival() {
	if b.arrival != nil {
		b.arrival.End()
		b.arrival = nil
	}
}

// Release gives all the memory back.
func (b *Buffer) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.share.Give(b.share.Size())
	b.endArrival()
}

// Close makes Grow fail from now on. It gives nothing back.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
}
