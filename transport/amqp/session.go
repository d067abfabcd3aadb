package amqp

import (
	"math"

	"raftbus/transport/amqp/wire"
)

// Session is one AMQP session. Handlers use it only to tell which links belong together.
// The server never starts a session or a link, so it answers on the peer's own channel and handle numbers.
type Session struct {
	conn    *Conn
	channel uint16
	links   map[uint32]*Link

	nextIncomingID uint32
	// framesSinceFlow is how much of the incoming window has been used.
	framesSinceFlow uint32

	nextOutgoingID uint32
	peerWindow     uint32
	nextDeliveryID uint32
	unsettled      map[uint32]sent
	// stalled holds the links that wait for peerWindow to open.
	stalled map[*Outbound]struct{}
	// ending is ByServer while the session waits for the answer to the server's end, and ignores the frames that crossed it.
	ending Ending
}

func (s *Session) handleEnd() {
	answers := s.ending == ByServer
	s.ending = ByPeer
	s.release()
	if !answers {
		s.writeEnd(nil)
	}
}

func (s *Session) writeEnd(err *Error) {
	out := &s.conn.out
	frame := out.beginFrame(s.channel, wire.End)
	encodeError(&out.Encoder, err, out.frameSize)
	out.endFrame(frame)
}

// EndSession ends the link with no detach, by ending its session. It reports false, and does nothing, if the session has other links.
func (l *Link) EndSession(err *Error) bool {
	s := l.session
	if l.Ended() || len(s.links) > 1 {
		return false
	}
	s.ending = ByServer
	s.releaseLinks()
	s.writeEnd(err)
	return true
}

func (s *Session) release() {
	delete(s.conn.sessions.byChannel, s.channel)
	s.conn.account.Discard(sessionBytes)
	s.releaseLinks()
}

func (s *Session) releaseLinks() {
	links := make([]*Link, 0, len(s.links))
	// All are marked first, so that the handler of one can write nothing on another.
	for _, link := range s.links {
		if link.state <= attached {
			links = append(links, link)
		}
		link.forget()
	}
	for _, link := range links {
		link.release()
	}
}

func (s *Session) handleFlow(fields *wire.Items) *Error {
	peerNextIncomingID, window := fields.UintOr(0), fields.Uint("incoming-window")
	fields.Skip(2) // next-outgoing-id, outgoing-window
	handle, forLink := fields.OptionalUint()
	deliveryCount, hasCount := fields.OptionalUint()
	credit, hasCredit := fields.OptionalUint()
	fields.Skip(1) // available
	drain, echo := fields.Bool(), fields.Bool()
	transactional := !fields.Typed(wire.Map).Get("txn-id").IsNull()
	if err := fields.Err(); err != nil {
		return malformed("flow frame", err)
	}
	s.peerWindow = remaining(window, peerNextIncomingID, s.nextOutgoingID)
	if s.peerWindow > 0 {
		for sender := range s.stalled {
			sender.schedule()
		}
		s.stalled = nil
	}
	if !forLink {
		if echo {
			s.writeFlow(nil, false)
		}
		return nil
	}
	link := s.links[handle]
	switch {
	case link == nil || link.state > attached:
		return nil
	case link.PeerReceives && transactional:
		// The peer would expect a rollback to give the messages back.
		link.Detach(Errorf(NotImplemented, "Credit with a txn-id is not supported: settling can be part of a transaction, and receiving cannot."))
	case link.PeerReceives && hasCredit:
		link.Out.grant(remaining(credit, deliveryCount, link.deliveryCount), drain)
	case !link.PeerReceives && hasCount:
		// A sender may use up credit without sending.
		link.credit = remaining(link.credit, link.deliveryCount, deliveryCount)
		link.deliveryCount = deliveryCount
		link.in.topUpCredit()
	}
	if echo && link.state == attached && !link.Out.draining {
		s.writeFlow(link, false)
	}
	return nil
}

// remaining is what is left of an allowance, made when a serial number stood at then, now that it stands at now.
func remaining(allowance, then, now uint32) uint32 {
	return uint32(min(max(int64(allowance)-int64(int32(now-then)), 0), math.MaxUint32))
}

// writeFlow reopens the session's window, and states the credit of link unless that is nil.
func (s *Session) writeFlow(link *Link, drained bool) {
	s.framesSinceFlow = 0
	frame, e := s.conn.out.beginFrame(s.channel, wire.Flow), &s.conn.out.Encoder
	e.Uint(s.nextIncomingID)
	e.Uint(sessionWindow)
	e.Uint(s.nextOutgoingID)
	e.Uint(math.MaxInt32)
	if link != nil {
		e.Uint(link.handle)
		e.Uint(link.deliveryCount)
		e.Uint(link.credit)
	} else {
		e.Nulls(3)
	}
	e.Null()
	e.Bool(drained)
	e.Bool(false)
	e.Null()
	s.conn.out.endFrame(frame)
}
