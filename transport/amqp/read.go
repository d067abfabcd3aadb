package amqp

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"raftbus/transport/amqp/wire"
)

const (
	frameHeaderSize = 8
	frameTypeAMQP   = 0
	frameTypeSASL   = 1
	// idleReadSize is all that a quiet connection keeps. A busy one borrows a larger buffer.
	idleReadSize = 2048
)

var readBuffers = sync.Pool{New: func() any { return new([2 * MaxFrameSize]byte) }}

// reader is the goroutine that reads a connection's socket, cuts it into frames and hands each to the part that it is for.
type reader struct {
	conn *Conn
	// wake has a paused reader look again.
	wake wakeup
}

func (r *reader) run() {
	small := make([]byte, idleReadSize)
	var large *[2 * MaxFrameSize]byte
	buffer, filled := small, 0
	for {
		count, err := r.conn.socket.Read(buffer[filled:])
		filled += count
		rest, open := r.consume(buffer[:filled])
		if err != nil {
			return
		}
		if !open {
			// Closing a socket with unread bytes resets it, which can take the close frame from the peer.
			_, _ = io.Copy(io.Discard, r.conn.socket)
			return
		}
		switch {
		case large == nil && filled == len(small):
			large = readBuffers.Get().(*[2 * MaxFrameSize]byte)
			buffer = large[:]
		case large != nil && len(rest) == 0 && filled < len(small):
			readBuffers.Put(large)
			large, buffer = nil, small
		}
		filled = copy(buffer, rest)
	}
}

// consume handles every whole frame in input, and waits whenever the connection is paused.
func (r *reader) consume(input []byte) (rest []byte, open bool) {
	c := r.conn
	for {
		var paused bool
		open = false
		c.locked(func() {
			c.watchdog.heard()
			input = r.handleInput(input)
			open, paused = c.phase != closed, r.paused()
			c.writer.wakeIfNeeded()
		})
		if !open || !paused {
			return input, open
		}
		<-r.wake
	}
}

func (r *reader) paused() bool {
	c := r.conn
	return c.phase == signingIn || c.account.mustPause(len(c.out.Buffer))
}

func (r *reader) handleInput(input []byte) []byte {
	c := r.conn
	// The writer does this too, but it may be stuck behind a peer that writes before it reads.
	c.inbox.run()
	for len(input) >= frameHeaderSize && c.phase != closed && !r.paused() {
		if c.phase == awaitingHeader || c.phase == awaitingHeaderAfterSASL {
			c.handshake.handleHeader(input[:frameHeaderSize])
			input = input[frameHeaderSize:]
			continue
		}
		size, offset := binary.BigEndian.Uint32(input), 4*uint32(input[4])
		var err *Error
		switch {
		case size > MaxFrameSize:
			err = Errorf(FramingError, "A frame of %d bytes is over the frame size limit of %d.", size, MaxFrameSize)
		case offset < frameHeaderSize || offset > size:
			err = Errorf(FramingError, "A frame of %d bytes has its body at offset %d.", size, offset)
		case int(size) > len(input):
			return input
		default:
			err = r.handleFrame(input[5], binary.BigEndian.Uint16(input[6:]), input[offset:size])
			input = input[size:]
		}
		if err != nil {
			c.Close(err)
		}
	}
	return input
}

func (r *reader) handleFrame(frameType byte, channel uint16, body []byte) *Error {
	c := r.conn
	if len(body) == 0 {
		return nil
	}
	value, payload, err := wire.Cut(body)
	if err != nil {
		return malformed("frame", err)
	}
	performative, list := value.Composite()
	if list.Type() != wire.List {
		return malformed("frame", errors.New("its body is not a described list"))
	}
	fields := list.Items()
	switch {
	case frameType == frameTypeSASL && c.phase < signingIn:
		return c.handshake.handleSASL(performative, &fields)
	case frameType != frameTypeAMQP || c.phase < awaitingOpen:
		return Errorf(FramingError, "A frame of type %d is out of place.", frameType)
	case (performative == wire.Open) != (c.phase == awaitingOpen):
		return Errorf(IllegalState, "A connection starts with exactly one open frame.")
	case performative == wire.Open:
		return c.handshake.handleOpen(&fields)
	case performative == wire.Close:
		c.Close(nil)
		return nil
	case performative == wire.Attach && len(body) > MaxAttachSize:
		return Errorf(ResourceLimitExceeded, "An attach frame of %d bytes is over the limit of %d.", len(body), MaxAttachSize)
	default:
		return c.sessions.handleFrame(channel, performative, &fields, payload)
	}
}
