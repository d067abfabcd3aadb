package amqp

import (
	"math"

	"raftbus/transport/amqp/wire"
)

// sessionTable has a connection's sessions, and finds the one that a frame is for.
type sessionTable struct {
	conn      *Conn
	byChannel map[uint16]*Session
	// settlement is reused for every disposition read.
	settlement Settlement
}

func (t *sessionTable) handleFrame(channel uint16, performative wire.Descriptor, fields *wire.Items, payload []byte) *Error {
	if performative == wire.Begin {
		return t.handleBegin(channel, fields)
	}
	session := t.byChannel[channel]
	if session == nil && performative == wire.End {
		// go-amqp ends a session whose begin it gave up before writing it. An answer would make it close the connection.
		return nil
	}
	if session == nil {
		return Errorf(IllegalState, "Channel %d has no session.", channel)
	}
	if session.ending == ByServer && performative != wire.End {
		return nil
	}
	switch performative {
	case wire.Transfer:
		return session.handleTransfer(fields, payload)
	case wire.Disposition:
		return session.handleDisposition(fields, &t.settlement)
	case wire.Flow:
		return session.handleFlow(fields)
	case wire.Attach:
		return session.handleAttach(fields)
	case wire.Detach:
		return session.handleDetach(fields)
	case wire.End:
		session.handleEnd()
		return nil
	default:
		return Errorf(DecodeError, "The performative 0x%x is unknown.", uint64(performative))
	}
}

func (t *sessionTable) handleBegin(channel uint16, fields *wire.Items) *Error {
	c := t.conn
	_, isAnswer := fields.OptionalUint()
	session := &Session{conn: c, channel: channel, links: map[uint32]*Link{}}
	session.nextIncomingID, session.peerWindow = fields.Uint("next-outgoing-id"), fields.Uint("incoming-window")
	switch {
	case fields.Err() != nil:
		return malformed("begin frame", fields.Err())
	case isAnswer:
		return Errorf(IllegalState, "A begin frame answers a session that the server did not start.")
	case t.byChannel[channel] != nil:
		return Errorf(IllegalState, "Channel %d has a session already.", channel)
	}
	if err := c.account.admitSession(len(t.byChannel)); err != nil {
		return err
	}
	t.byChannel[channel] = session
	frame, e := c.out.beginFrame(channel, wire.Begin), &c.out.Encoder
	e.Ushort(channel)
	e.Uint(session.nextOutgoingID)
	e.Uint(sessionWindow)
	e.Uint(math.MaxInt32)
	// Some clients size a table by handle-max, or read it as signed.
	e.Uint(math.MaxUint16)
	e.Nulls(3)
	c.out.endFrame(frame)
	return nil
}

// handleClose is for the peer's close, which ends its sessions in good order.
func (t *sessionTable) handleClose() {
	for _, session := range t.byChannel {
		session.ending = ByPeer
	}
	t.conn.Close(nil)
}

func (t *sessionTable) release() {
	for _, session := range t.byChannel {
		session.release()
	}
}
