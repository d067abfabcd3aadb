package amqp

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"raftbus/cluster/memory/fairshare"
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

func (c *Conn) readLoop() {
	small := make([]byte, idleReadSize)
	var large *[2 * MaxFrameSize]byte
	buffer, filled := small, 0
	for {
		count, err := c.socket.Read(buffer[filled:])
		filled += count
		rest, open := c.consume(buffer[:filled])
		if err != nil {
			return
		}
		if !open {
			// Closing a socket with unread bytes resets it, which can take the close frame from the peer.
			_, _ = io.Copy(io.Discard, c.socket)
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
func (c *Conn) consume(input []byte) (rest []byte, open bool) {
	for {
		var paused bool
		open = false
		c.locked(func() {
			c.silentPeriods = 0
			input = c.handleInput(input)
			open, paused = c.phase != closed, c.paused()
			c.wakeWriterIfNeeded()
		})
		if !open || !paused {
			return input, open
		}
		<-c.wakeReader
	}
}

func (c *Conn) paused() bool {
	unsettled := c.unsettledBytes.Load()
	return c.phase == signingIn || len(c.out.Buffer) > c.unwrittenLimit() || unsettled > c.limits.UnsettledBytes ||
		unsettled > fairshare.Floor && c.server.unsettledBytes.Load() > c.server.limits.UnsettledBytes
}

func (c *Conn) handleInput(input []byte) []byte {
	// The writer does this too, but it may be stuck behind a peer that writes before it reads.
	c.runInbox()
	for len(input) >= frameHeaderSize && c.phase != closed && !c.paused() {
		if c.phase == awaitingHeader || c.phase == awaitingHeaderAfterSASL {
			c.handleHeader(input[:frameHeaderSize])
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
			err = c.handleFrame(input[5], binary.BigEndian.Uint16(input[6:]), input[offset:size])
			input = input[size:]
		}
		if err != nil {
			c.Close(err)
		}
	}
	return input
}

func (c *Conn) handleFrame(frameType byte, channel uint16, body []byte) *Error {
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
		return c.handleSASL(performative, &fields)
	case frameType != frameTypeAMQP || c.phase < awaitingOpen:
		return Errorf(FramingError, "A frame of type %d is out of place.", frameType)
	case (performative == wire.Open) != (c.phase == awaitingOpen):
		return Errorf(IllegalState, "A connection starts with exactly one open frame.")
	case performative == wire.Open:
		return c.handleOpen(&fields)
	case performative == wire.Close:
		c.Close(nil)
		return nil
	case performative == wire.Begin:
		return c.handleBegin(channel, &fields)
	case performative == wire.Attach && len(body) > MaxAttachSize:
		return Errorf(ResourceLimitExceeded, "An attach frame of %d bytes is over the limit of %d.", len(body), MaxAttachSize)
	}
	session := c.sessions[channel]
	if session == nil {
		return Errorf(IllegalState, "Channel %d has no session.", channel)
	}
	switch performative {
	case wire.Transfer:
		return session.handleTransfer(&fields, payload)
	case wire.Disposition:
		return session.handleDisposition(&fields)
	case wire.Flow:
		return session.handleFlow(&fields)
	case wire.Attach:
		return session.handleAttach(&fields)
	case wire.Detach:
		return session.handleDetach(&fields)
	case wire.End:
		session.handleEnd()
		return nil
	default:
		return Errorf(DecodeError, "The performative 0x%x is unknown.", uint64(performative))
	}
}
