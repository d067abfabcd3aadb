package amqp

import (
	"sync"

	"raftbus/cluster/memory/fairshare"
)

const readAheadSize = 2 * MaxFrameSize

type readAheadBuffer [readAheadSize]byte

var readBuffers = sync.Pool{New: func() any { return new(readAheadBuffer) }}

// readAhead lends busy connections the buffers with which they read many frames at once. It is safe for concurrent use.
type readAhead struct {
	lent *fairshare.Part
}

// lend returns nil if all are lent.
func (a *readAhead) lend() *readAheadBuffer {
	if a.lent.Add(1) > a.lent.Limit() {
		a.lent.Add(-1)
		return nil
	}
	return readBuffers.Get().(*readAheadBuffer)
}

// takeBack does nothing with nil.
func (a *readAhead) takeBack(buffer *readAheadBuffer) {
	if buffer != nil {
		readBuffers.Put(buffer)
		a.lent.Add(-1)
	}
}

// isShort reports whether a connection should give its buffer back between frames. To keep it saves
// a read, but the connection may then fall quiet, and quiet ones must not come to have them all.
func (a *readAhead) isShort() bool { return a.lent.Used() > a.lent.Limit()/2 }
