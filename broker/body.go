package broker

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/snapshots/bodies"
)

const (
	// maxPinnedBytes bounds the disk space of bodies that stay for their readers, whatever becomes of their messages.
	maxPinnedBytes = 1 << 30
	// pinPatience is long, since the body of a deleted message exists nowhere else.
	pinPatience = time.Minute
)

var errRemovedWhileSent = model.Errorf(Detached, "A message was removed while it was being sent, since it was read too slowly.")

// Body reads a message's body, or a session's state, from the store. It keeps none of the bytes, so a
// client that stalls costs no memory. It gives the right bytes or an error: unless the body is pinned,
// it ends with its message. One goroutine at a time may use it, and must Close it.
type Body struct {
	store BodyStore
	// client is the reader, and is set before the body is handed out.
	client *Client
	blob   model.BlobID
	// These are places in the blob, which for a message starts with the properties.
	start, next, end int
	// pin is nil unless the body was pinned.
	pin *reservation

	turn     atomic.Pointer[turn]
	fetching atomic.Bool
	failure  atomic.Pointer[Error]
}

// Len is the number of bytes that have not been read.
func (b *Body) Len() int { return b.end - b.next }

// Rewind starts again from the first byte.
func (b *Body) Rewind() { b.next = b.start }

// Take returns the next bytes, up to most, which the caller must not keep or change. It never waits for the
// disk: if they are not in memory it returns none, and calls wake from another goroutine once they are.
func (b *Body) Take(most int, wake func()) ([]byte, error) {
	part := uint32(b.next / fsm.PartSize)
	if data, found := b.store.PartInMemory(b.blob, part); found {
		return b.consume(data, most)
	}
	if failure := b.failure.Load(); failure != nil {
		return nil, failure
	}
	if b.fetching.CompareAndSwap(false, true) {
		b.turn.Load().end()
		b.turn.Store(b.client.turns.start(func() {
			_, err := b.fetch(part)
			b.failure.Store(err)
		}, func() {
			b.fetching.Store(false)
			wake()
		}))
	}
	return nil, nil
}

// Read implements io.Reader, and may wait for the disk.
func (b *Body) Read(into []byte) (int, error) {
	if b.Len() == 0 {
		return 0, io.EOF
	}
	part, failure := b.fetch(uint32(b.next / fsm.PartSize))
	if failure != nil {
		return 0, failure
	}
	data, err := b.consume(part, len(into))
	return copy(into, data), err
}

func (b *Body) fetch(part uint32) ([]byte, *Error) {
	data, err := b.store.FetchPart(b.blob, part)
	switch {
	case errors.Is(err, bodies.ErrNoBlob):
		return nil, errRemovedWhileSent
	case err != nil:
		return nil, AsError(err)
	default:
		return data, nil
	}
}

func (b *Body) consume(part []byte, most int) ([]byte, error) {
	from := b.next % fsm.PartSize
	if want := min(b.end-(b.next-from), fsm.PartSize); len(part) != want {
		return nil, AsError(fmt.Errorf("a part of body %d has %d bytes instead of %d", b.blob, len(part), want))
	}
	data := part[from:min(from+most, len(part))]
	b.next += len(data)
	if from+len(data) == len(part) {
		b.turn.Load().end()
	}
	if b.pin != nil {
		b.pin.pace.advance(len(data))
	}
	return data, nil
}

// pinWith keeps the body readable even if its message is removed from now on. take makes the reservation, or reports that there is no room.
func (b *Body) pinWith(reader *pace, take func(*reservation, int64) bool) bool {
	b.pin = &reservation{allowance: b.client.broker.pins, client: b.client, pace: reader, blob: b.blob, revoke: b.Close}
	b.store.Pin(b.blob)
	if !take(b.pin, int64(b.end)) {
		b.store.Unpin(b.blob)
		return false
	}
	return true
}

// Close lets a pinned body go. It may be called more than once, from any goroutine, and on nil.
func (b *Body) Close() {
	if b == nil {
		return
	}
	b.turn.Load().end()
	if b.pin != nil && b.pin.release() {
		b.store.Unpin(b.blob)
	}
}
