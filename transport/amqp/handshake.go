package amqp

import (
	"math"
	"strings"
	"time"

	"raftbus/transport/amqp/wire"
)

const (
	headerAMQP = "AMQP\x00\x01\x00\x00"
	headerSASL = "AMQP\x03\x01\x00\x00"
)

// MSSBCBS is ANONYMOUS under another name, and the only one that .NET's client takes.
var mechanisms = []string{"MSSBCBS", "PLAIN", "ANONYMOUS"}

// handshake takes a connection from its first byte to the phase opened, and keeps what the peer's open frame said.
type handshake struct {
	conn *Conn
	// surplus marks a connection over the server's limit, which lives only to be told so.
	surplus bool

	product           string
	heartbeatInterval time.Duration
}

func (h *handshake) handleHeader(header []byte) {
	c := h.conn
	switch {
	case string(header) == headerAMQP:
		c.out.writeBytes(headerAMQP)
		c.phase = awaitingOpen
	case string(header) == headerSASL && c.phase == awaitingHeader:
		c.out.writeBytes(headerSASL)
		frame := c.out.beginFrame(0, wire.SASLMechanisms)
		c.out.Symbols(mechanisms)
		c.out.endFrame(frame)
		c.phase = awaitingSASLInit
	default:
		// The specification's way to refuse a protocol is to name one that is spoken.
		if c.phase == awaitingHeader {
			c.out.writeBytes(headerSASL)
		} else {
			c.out.writeBytes(headerAMQP)
		}
		c.Close(Errorf(FramingError, "The protocol header %q is not AMQP 1.0.", header))
	}
}

func (h *handshake) handleSASL(performative wire.Descriptor, fields *wire.Items) *Error {
	c := h.conn
	mechanism := "PLAIN"
	switch {
	case performative == wire.SASLInit && c.phase == awaitingSASLInit:
		mechanism = fields.Text()
	case performative != wire.SASLResponse || c.phase != awaitingSASLResponse:
		return Errorf(IllegalState, "The SASL frame 0x%x is out of place.", uint64(performative))
	}
	response := fields.Next().Bytes()
	if err := fields.Err(); err != nil {
		return malformed("SASL frame", err)
	}
	switch parts := strings.SplitN(string(response), "\x00", 3); {
	case mechanism != "PLAIN":
		h.finishSASL(mechanism == "ANONYMOUS" || mechanism == "MSSBCBS")
	case len(response) == 0 && c.phase == awaitingSASLInit:
		frame := c.out.beginFrame(0, wire.SASLChallenge)
		c.out.Binary(nil)
		c.out.endFrame(frame)
		c.phase = awaitingSASLResponse
	case len(parts) != 3:
		h.finishSASL(false)
	default:
		c.phase = signingIn
		c.handler.SignIn(parts[1], parts[2], h.finishSASL)
	}
	return nil
}

func (h *handshake) finishSASL(ok bool) {
	c := h.conn
	if c.phase == closed {
		return
	}
	const codeOK, codeAuth = 0, 1
	frame := c.out.beginFrame(0, wire.SASLOutcome)
	if ok {
		c.out.Ubyte(codeOK)
	} else {
		c.out.Ubyte(codeAuth)
	}
	c.out.Null()
	c.out.endFrame(frame)
	c.phase = awaitingHeaderAfterSASL
	c.reader.wake.signal()
	if !ok {
		c.Close(Errorf(UnauthorizedAccess, "SASL authentication failed."))
	}
}

func (h *handshake) handleOpen(fields *wire.Items) *Error {
	c := h.conn
	fields.Typed(wire.String) // container-id
	fields.Skip(1)            // hostname
	frameSize := fields.UintOr(math.MaxUint32)
	fields.Skip(1) // channel-max: sessions answer on the channel that the peer chose
	idleTimeout := time.Duration(fields.UintOr(0)) * time.Millisecond
	fields.Skip(4) // locales and capabilities
	if product := fields.Next().Get("product"); product.IsText() && len(product.Bytes()) <= maxProductSize {
		h.product = product.Text()
	}
	switch {
	case fields.Err() != nil:
		return malformed("open frame", fields.Err())
	case frameSize < minFrameSize:
		return Errorf(InvalidField, "A max-frame-size of %d is under the minimum of %d.", frameSize, minFrameSize)
	case h.surplus:
		return Errorf(ResourceLimitExceeded, "The limit of %d connections to one node is reached.", c.server.limits.Connections)
	}
	c.out.frameSize = int(min(frameSize, MaxFrameSize))
	if idleTimeout > 0 {
		// A heartbeat follows one whole quiet interval, so the longest gap is two: half the timeout.
		h.heartbeatInterval = max(idleTimeout/4, minHeartbeatInterval)
	}
	h.writeOpen()
	c.phase = opened
	return nil
}

func (h *handshake) writeOpen() {
	c := h.conn
	frame, e := c.out.beginFrame(0, wire.Open), &c.out.Encoder
	e.String(c.server.containerID)
	e.Null()
	e.Uint(MaxFrameSize)
	e.Ushort(math.MaxUint16)
	e.Uint(uint32(c.server.limits.IdleTimeout.Milliseconds()))
	e.Nulls(5)
	c.out.endFrame(frame)
}

// writeClose tells the peer why the connection ends, if the handshake has come far enough for that.
func (h *handshake) writeClose(err *Error) {
	c := h.conn
	if c.phase == awaitingOpen {
		h.writeOpen()
	}
	if c.phase >= awaitingOpen {
		frame := c.out.beginFrame(0, wire.Close)
		encodeError(&c.out.Encoder, err, c.out.frameSize)
		c.out.endFrame(frame)
	}
}
