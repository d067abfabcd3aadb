package amqp

import (
	"slices"
	"sync/atomic"
	"time"

	"raftbus/transport/amqp/wire"
)

// Producer supplies the messages that a peer receives on one link.
type Producer interface {
	// Credit states how many more messages the peer will take, whenever the peer changes that.
	Credit(credit uint32)
	// Next fills in a message that is sent at once, or reports that there is none until Outbound.Wake.
	Next(message *Outgoing) bool
	// Drain gives up the rest of the credit. A producer that must send something first
	// reports false, and is asked again after Outbound.Wake.
	Drain() bool
	// Settle is told the peer's outcome for an unsettled message: once, unless it is part of a transaction. Unless the peer
	// has settled too, it waits for Outbound.Confirm, or in a transaction for Outbound.Acknowledge.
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

// Unsettled is a delivery whose link has ended before it was settled.
type Unsettled struct {
	DeliveryID uint32
	Tag        [16]byte
	// Partial marks one whose last frame was never written.
	Partial bool
}

// Ending is how a link came to its end.
type Ending uint8

// ByPeer is a detach, an end or a close from the peer, and ByServer is Link.Detach or Link.EndSession. Lost is any other end of the connection.
const (
	Lost Ending = iota
	ByPeer
	ByServer
)

// sent is an unsettled outgoing delivery.
type sent struct {
	link *Link
	tag  [16]byte
}

// Outbound is the half of a link that sends a producer's messages as far as the peer's credit goes, and takes their outcomes.
type Outbound struct {
	// OnDetachInDrain, if set, is called when the peer detaches during a drain. The link then goes on sending
	// until the drain ends, for up to AnswerPatience. That suits only a peer which reads until it has the answer.
	OnDetachInDrain func()
	// OnUnsettled, if set, is told of the deliveries that are unsettled when the link ends, in their order. It runs before Link.OnDetach.
	OnUnsettled func([]Unsettled, Ending)

	link     *Link
	producer Producer
	draining bool
	// detachTimer is set once the peer has detached during a drain.
	detachTimer *time.Timer
	sending     sending
	unsettled   map[uint32]struct{}
	queued      bool
	nextReady   *Outbound
	waking      atomic.Bool
}

func (o *Outbound) drainOutlastsDetach() bool {
	return o.draining && o.OnDetachInDrain != nil && !o.detachedInDrain()
}

// detachAfterDrain puts off accepting the peer's detach.
func (o *Outbound) detachAfterDrain() {
	o.detachTimer = o.link.session.conn.After(AnswerPatience, o.link.acceptDetach)
	o.OnDetachInDrain()
}

func (o *Outbound) detachedInDrain() bool { return o.detachTimer != nil }

func (o *Outbound) release() {
	s := o.link.session
	if o.detachedInDrain() {
		o.detachTimer.Stop()
	}
	if o.OnUnsettled != nil && len(o.unsettled) > 0 {
		o.OnUnsettled(o.listUnsettled(), o.ending())
	}
	o.endMessage()
	delete(s.conn.outbox.crowded, o)
	delete(s.stalled, o)
	for id := range o.unsettled {
		o.forget(id)
	}
	o.unsettled = nil
}

func (o *Outbound) listUnsettled() []Unsettled {
	s := o.link.session
	list := make([]Unsettled, 0, len(o.unsettled))
	for id := range o.unsettled {
		list = append(list, Unsettled{id, s.unsettled[id].tag, o.sending.active && id == o.sending.id})
	}
	// Delivery ids wrap around.
	slices.SortFunc(list, func(a, b Unsettled) int { return int(int32(a.DeliveryID - b.DeliveryID)) })
	return list
}

func (o *Outbound) ending() Ending {
	switch o.link.state {
	case detachSent:
		return ByServer
	case detachDelayed:
		return ByPeer
	default:
		return o.link.session.ending
	}
}

// schedule gives the link a turn to send.
func (o *Outbound) schedule() { o.link.session.conn.outbox.schedule(o) }

// Produce accepts a link on which the peer receives. It does nothing if the link has ended.
func (l *Link) Produce(producer Producer, answer Answer) {
	if l.state != attaching {
		return
	}
	l.state, l.Out.producer = attached, producer
	l.writeAttach(&answer)
	if l.credit > 0 || l.Out.draining {
		l.Out.grant(l.credit, l.Out.draining)
	}
}

// Producer is nil until Link.Produce.
func (o *Outbound) Producer() Producer { return o.producer }

// Wake says that the producer may have a message. It may be called from any goroutine.
func (o *Outbound) Wake() {
	if !o.waking.Swap(true) {
		o.link.session.conn.inbox.post(&event{kind: eventWake, link: o.link})
	}
}

// Confirm settles a delivery whose outcome the peer has stated. It may be called from any goroutine.
func (o *Outbound) Confirm(deliveryID uint32, state State) {
	o.link.session.conn.inbox.post(&event{kind: eventAnswer, link: o.link, deliveryID: deliveryID, state: state})
}

func (o *Outbound) grant(credit uint32, drain bool) {
	o.link.credit, o.draining = credit, drain
	if o.link.state == attached {
		o.producer.Credit(credit)
		o.schedule()
	}
}

// sendFrame writes at most one transfer, so that links take turns, and reports whether it did.
func (o *Outbound) sendFrame() bool {
	l := o.link
	if l.state != attached {
		return false
	}
	s := l.session
	if s.peerWindow == 0 {
		if s.stalled == nil {
			s.stalled = map[*Outbound]struct{}{}
		}
		s.stalled[o] = struct{}{}
	} else if o.sending.active || l.credit > 0 && !s.conn.outbox.waitsForRoom(o) && o.startMessage() {
		return o.continueMessage()
	}
	if o.draining && !o.sending.active && l.state == attached && o.producer.Drain() && l.state == attached {
		l.deliveryCount += l.credit
		l.credit, o.draining = 0, false
		if o.detachedInDrain() {
			l.acceptDetach()
		} else {
			s.writeFlow(l, true)
		}
	}
	return false
}

// CheckSize is nil if the peer takes a message of so many bytes. A larger one ends the link. It may be called from any goroutine.
func (l *Link) CheckSize(bytes int) *Error {
	if l.MaxMessageSize == 0 || uint64(bytes) <= l.MaxMessageSize {
		return nil
	}
	return Errorf(MessageSizeExceeded, "The next message has %d bytes, and this link's max-message-size is %d.", bytes, l.MaxMessageSize)
}

func (o *Outbound) startMessage() bool {
	l := o.link
	s, c := l.session, l.session.conn
	if len(o.unsettled) > 0 {
		if err := c.account.roomForOutgoing(); err != nil {
			l.Detach(err)
			return false
		}
	}
	message := &o.sending.Outgoing
	*message = Outgoing{Head: c.outbox.headBuffer[:0]}
	if !o.producer.Next(message) || l.state != attached {
		o.endMessage()
		return false
	}
	if err := l.CheckSize(o.sending.remaining()); err != nil {
		l.Detach(err)
		return false
	}
	const maxKeptHeadSize = 4 << 10
	if cap(message.Head) <= maxKeptHeadSize {
		c.outbox.headBuffer = message.Head
	}
	o.sending.id = s.nextDeliveryID
	s.nextDeliveryID++
	l.deliveryCount++
	l.credit--
	if !message.Settled {
		if s.unsettled == nil {
			s.unsettled = map[uint32]sent{}
		}
		if o.unsettled == nil {
			o.unsettled = map[uint32]struct{}{}
		}
		s.unsettled[o.sending.id] = sent{link: l, tag: message.Tag}
		o.unsettled[o.sending.id] = struct{}{}
		c.account.unsettledOutgoing++
	}
	return true
}

func (s *Session) handleDisposition(fields *wire.Items, settlement *Settlement) *Error {
	fromReceiver, first := fields.Bool(), fields.Uint("first")
	span := fields.UintOr(first) - first
	*settlement = Settlement{Settled: fields.Bool()}
	// A sender's disposition only echoes an outcome that the server has settled already.
	if fromReceiver {
		settlement.State.decode(fields)
	}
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
		delivery.link.Out.forget(id)
	}
	settlement.DeliveryID, settlement.Tag = id, delivery.tag
	delivery.link.Out.producer.Settle(settlement)
}

func (o *Outbound) forget(deliveryID uint32) {
	s := o.link.session
	delete(o.unsettled, deliveryID)
	delete(s.unsettled, deliveryID)
	s.conn.account.unsettledOutgoing--
}

// Acknowledge answers an outcome that is part of a transaction, and leaves the delivery unsettled.
// A peer forgets a settled delivery, and could then give it no other outcome after a rollback.
func (o *Outbound) Acknowledge(deliveryID uint32, state State) {
	if l := o.link; l.state == attached {
		l.session.conn.out.writeDispositionFrame(l.session, roleSender, deliveryID, deliveryID, false, &state)
	}
}

// Conclude settles a delivery whose outcome was part of a transaction, unless the peer has done that.
func (o *Outbound) Conclude(deliveryID uint32, state State) {
	if _, ok := o.unsettled[deliveryID]; ok && o.link.state == attached {
		o.forget(deliveryID)
		o.link.session.conn.out.writeDisposition(o.link.session, roleSender, deliveryID, &state)
	}
}
