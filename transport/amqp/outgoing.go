package amqp

import (
	"slices"

	"raftbus/transport/amqp/wire"
)

// Producer supplies the messages that a peer receives on one link.
type Producer interface {
	// Credit states how many more messages the peer will take, whenever the peer changes that.
	Credit(credit uint32)
	// Next fills in a message that is sent at once, or reports that there is none until Link.Wake.
	Next(message *Outgoing) bool
	// Drain gives up the rest of the credit. A producer that must send something first
	// reports false, and is asked again after Link.Wake.
	Drain() bool
	// Settle is told the peer's outcome for an unsettled message: once, unless it is part of a transaction. Unless the peer
	// has settled too, it waits for Link.Confirm.
	Settle(settlement *Settlement)
}

// Outgoing is a message for the peer: Head, Body, Stream and Tail in a row, so that a body need not be copied to join them.
type Outgoing struct {
	Tag     [16]byte
	Settled bool
	// Head comes as an empty buffer to append to. Body and Tail must not change until the next call of Next.
	Head, Body, Tail []byte
	// Stream may be nil. It suits whatever is large, since a Body that outlasts its first frame is copied.
	Stream Stream
}

// Settlement is a peer's word on one delivery. It is valid only during the call that passed it.
type Settlement struct {
	DeliveryID uint32
	Tag        [16]byte
	Settled    bool
	State      State
}

// sent is an unsettled outgoing delivery.
type sent struct {
	link *Link
	tag  [16]byte
}

// schedule gives the link a turn to send.
func (l *Link) schedule() { l.session.conn.outbox.schedule(l) }

// Produce accepts a link on which the peer receives. It does nothing if the link has ended.
func (l *Link) Produce(producer Producer, answer Answer) {
	if l.state != attaching {
		return
	}
	l.state, l.producer = attached, producer
	l.writeAttach(&answer)
	if l.credit > 0 || l.draining {
		l.grant(l.credit, l.draining)
	}
}

// Wake says that the producer may have a message. It may be called from any goroutine.
func (l *Link) Wake() {
	if !l.waking.Swap(true) {
		l.session.conn.inbox.post(&event{kind: eventWake, link: l})
	}
}

// Confirm settles a delivery whose outcome the peer has stated. It may be called from any goroutine.
func (l *Link) Confirm(deliveryID uint32, state State) {
	l.session.conn.inbox.post(&event{kind: eventAnswer, link: l, deliveryID: deliveryID, state: state})
}

func (l *Link) grant(credit uint32, drain bool) {
	l.credit, l.draining = credit, drain
	if l.state == attached {
		l.producer.Credit(credit)
		l.schedule()
	}
}

// sendFrame writes at most one transfer, so that links take turns, and reports whether it did.
func (l *Link) sendFrame() bool {
	if l.state != attached {
		return false
	}
	s := l.session
	if s.peerWindow == 0 {
		if s.stalled == nil {
			s.stalled = map[*Link]struct{}{}
		}
		s.stalled[l] = struct{}{}
	} else if l.sending.active || l.credit > 0 && !s.conn.outbox.waitsForRoom(l) && l.startMessage() {
		return l.continueMessage()
	}
	if l.draining && !l.sending.active && l.state == attached && l.producer.Drain() && l.state == attached {
		l.deliveryCount += l.credit
		l.credit, l.draining = 0, false
		if l.closing.byPeer {
			l.acceptDetach()
		} else {
			s.writeFlow(l, true)
		}
	}
	return false
}

func (l *Link) startMessage() bool {
	s, c := l.session, l.session.conn
	if len(l.unsettled) > 0 {
		if err := c.account.roomForOutgoing(); err != nil {
			l.Detach(err)
			return false
		}
	}
	message := &l.sending.Outgoing
	*message = Outgoing{Head: c.outbox.headBuffer[:0]}
	if !l.producer.Next(message) || l.state != attached {
		l.endMessage()
		return false
	}
	const maxKeptHeadSize = 4 << 10
	if cap(message.Head) <= maxKeptHeadSize {
		c.outbox.headBuffer = message.Head
	}
	l.sending.id = s.nextDeliveryID
	s.nextDeliveryID++
	l.deliveryCount++
	l.credit--
	if !message.Settled {
		if s.unsettled == nil {
			s.unsettled = map[uint32]sent{}
		}
		if l.unsettled == nil {
			l.unsettled = map[uint32]struct{}{}
		}
		s.unsettled[l.sending.id] = sent{link: l, tag: message.Tag}
		l.unsettled[l.sending.id] = struct{}{}
		c.account.unsettledOutgoing++
	}
	return true
}

func (s *Session) handleDisposition(fields *wire.Items, settlement *Settlement) *Error {
	fromReceiver, first := fields.Bool(), fields.Uint("first")
	span := fields.UintOr(first) - first
	*settlement = Settlement{Settled: fields.Bool()}
	settlement.State.decode(fields)
	if err := fields.Err(); err != nil {
		return malformed("disposition frame", err)
	}
	if !fromReceiver || int32(span) < 0 || !settlement.Settled && settlement.State.Outcome == NoOutcome {
		return nil
	}
	if int(span) < len(s.unsettled) {
		for offset := range span + 1 {
			s.settleOutgoing(first+offset, settlement)
		}
		return nil
	}
	// The work follows the deliveries that exist, however wide the range.
	var offsets []uint32
	for id := range s.unsettled {
		if id-first <= span {
			offsets = append(offsets, id-first)
		}
	}
	slices.Sort(offsets)
	for _, offset := range offsets {
		s.settleOutgoing(first+offset, settlement)
	}
	return nil
}

func (s *Session) settleOutgoing(id uint32, settlement *Settlement) {
	delivery, ok := s.unsettled[id]
	if !ok {
		return
	}
	// A transaction may roll back, and the peer may then settle the delivery again.
	if settlement.Settled || !settlement.State.Transactional {
		delete(s.unsettled, id)
		delete(delivery.link.unsettled, id)
		s.conn.account.unsettledOutgoing--
	}
	settlement.DeliveryID, settlement.Tag = id, delivery.tag
	delivery.link.producer.Settle(settlement)
}

// Forget drops a delivery that was settled in a transaction, once that has committed.
func (l *Link) Forget(deliveryID uint32) {
	if _, ok := l.unsettled[deliveryID]; ok && l.state == attached {
		delete(l.unsettled, deliveryID)
		delete(l.session.unsettled, deliveryID)
		l.session.conn.account.unsettledOutgoing--
	}
}
