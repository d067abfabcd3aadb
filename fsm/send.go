package fsm

import (
	"raftbus/fsm/codec"
)

// Send enqueues messages in a queue or topic, all or none. Each payload is a stored message.
type Send struct {
	Entity EntityID
	// Via is the queue that a send-via link names. Its transfer dead-letter queue takes what a disabled or full Entity cannot.
	Via      EntityID
	Messages []Payload
	// With Numbered, Result.Value is the []int64 of sequence numbers. Then a dropped duplicate uses one up too.
	Numbered bool
	// Reserved is the first of the numbers that Reserve set aside for these messages, or zero.
	Reserved int64
}

func (s *Send) code(c *codec.Coder) {
	codec.Uint(c, &s.Entity)
	codec.Uint(c, &s.Via)
	codec.List(c, &s.Messages, codePayload)
	codec.Bool(c, &s.Numbered)
	codec.Int(c, &s.Reserved)
}

// shipment is a Send that has been unpacked and checked.
type shipment struct {
	*Send
	target  *entity
	parcels []parcel
	bytes   int64
	// via is set when the messages go to its transfer dead-letter queue, for the reason in cause.
	via   *entity
	cause Cause
}

func (s *Send) apply(m *Machine, from *lease) Result {
	ship, err := m.prepare(s, from, nil)
	if err != nil {
		m.abort(&ship)
		return refuse(err)
	}
	if sequences := m.ship(&ship); s.Numbered {
		return Result{Value: sequences}
	}
	return Result{}
}

// prepare checks a Send that is to follow the earlier shipments. The caller must ship or abort it.
func (m *Machine) prepare(s *Send, from *lease, earlier []shipment) (shipment, *Error) {
	ship := shipment{Send: s, target: m.live(s.Entity), parcels: make([]parcel, len(s.Messages))}
	var err *Error
	for i, payload := range s.Messages {
		err = firstError(err, m.unpack(from, payload, &ship.parcels[i]))
		ship.bytes += int64(ship.parcels[i].size)
	}
	if err != nil {
		return ship, err
	}
	if ship.target == nil {
		return ship, ErrEntityDeleted
	}
	if ship.target.kind == Subscription {
		return ship, errNotSendable(ship.target.path())
	}
	for i := range ship.parcels {
		if err := m.checkMessage(ship.target, &ship.parcels[i]); err != nil {
			return ship, err
		}
	}
	if err := m.checkFanOut(ship.target, ship.parcels); err != nil {
		return ship, err
	}
	ship.cause, err = m.checkRoom(ship.target, ship.bytes+bytesFor(ship.target, earlier))
	if via := m.live(s.Via); err != nil && via != nil && via.kind == Queue && via != ship.target {
		ship.via = via
		_, err = m.checkRoom(via, ship.bytes+bytesFor(via, earlier))
	}
	return ship, err
}

func bytesFor(e *entity, shipments []shipment) (bytes int64) {
	for i := range shipments {
		if s := &shipments[i]; s.via == e || s.via == nil && s.target == e {
			bytes += s.bytes
		}
	}
	return bytes
}

func errNotSendable(path Path) *Error {
	return Errorf(NotAllowed, "Messages cannot be sent to '%s'. Send to a queue or a topic.", path)
}

var errSessionIDMissing = &Error{NotAllowed, "The SessionId was not set on a message, and it cannot be sent to the entity. " +
	"Entities that have session support enabled can only receive messages that have the SessionId set to a valid value."}

func (m *Machine) checkMessage(e *entity, p *parcel) *Error {
	if e.settings.RequiresSession && p.head.SessionID.IsNull() {
		return errSessionIDMissing
	}
	if e.settings.Unmatched == RejectUnmatched && !m.isRepeat(e, p) && len(m.match(e, p, e.lastSequence+1)) == 0 {
		e.totals.Count[Unmatch]++
		return Errorf(NotAllowed, "No subscription of the topic '%s' matches the message, and the topic refuses unmatched messages.", e.name)
	}
	return nil
}

func (e *entity) checkSendable() *Error {
	if !e.settings.Status.allowsSend() {
		return Errorf(EntityDisabled, "Messages cannot be sent to '%s': the messaging entity is currently disabled (%s).", e.name, e.settings.Status)
	}
	return nil
}

// checkRoom says why a queue or topic cannot take so many bytes now.
func (m *Machine) checkRoom(e *entity, bytes int64) (Cause, *Error) {
	if err := e.checkSendable(); err != nil {
		return TargetDisabled, err
	}
	if err := m.checkQuota(e, bytes); err != nil {
		return TargetFull, err
	}
	return NoCause, nil
}

func (m *Machine) checkQuota(e *entity, bytes int64) *Error {
	if quota := m.quotaMegabytes(e) << 20; e.size+bytes > quota {
		return Errorf(QuotaExceeded, "The maximum entity size has been reached or exceeded for %s: '%s'. Size of entity in bytes: %d, Max entity size in bytes: %d.",
			e.kind, e.name, e.size, quota)
	}
	return nil
}

func (m *Machine) abort(ship *shipment) {
	for i := range ship.parcels {
		m.drop(ship.parcels[i].content)
	}
}

func (m *Machine) ship(ship *shipment) (sequences []int64) {
	e := ship.target
	if ship.via != nil {
		e = ship.via
	}
	m.touch(e)
	for i := range ship.parcels {
		p := &ship.parcels[i]
		switch {
		case ship.via != nil:
			m.arriveDead(&e.queues[TransferDeadLetterQueue], p, ship.cause)
		case m.dropIfRepeat(e, p):
			if ship.Numbered {
				e.lastSequence++
			}
		case p.head.ScheduledAt > m.now && ship.Reserved != 0:
			m.schedule(e, p, ship.Reserved+int64(i))
		case p.head.ScheduledAt > m.now:
			m.schedule(e, p, 0)
		default:
			m.arrive(e, p)
		}
		m.finish(p)
		if ship.Numbered {
			sequences = append(sequences, e.lastSequence)
		}
	}
	return sequences
}

// arrive places a message at the tail of a queue, or in the subscriptions of a topic. It returns the steps taken.
func (m *Machine) arrive(e *entity, p *parcel) int {
	if e.kind == Topic {
		return m.publish(e, p)
	}
	m.enqueue(e, p)
	return 1
}

// enqueue appends to a queue or subscription.
func (m *Machine) enqueue(e *entity, p *parcel) {
	if e.settings.RequiresSession && p.head.SessionID.IsNull() {
		m.arriveDead(&e.queues[DeadLetterQueue], p, SessionIDMissing)
		return
	}
	q, r := &e.queues[Main], m.newRecord(e, p)
	if e.settings.RequiresSession {
		r.session = m.openSession(e, p.head.SessionID.Text).id
	}
	m.adopt(q, &r)
	m.putReady(q, e.nextSequence(), r)
}

// nextSequence numbers a message that enters the entity.
func (e *entity) nextSequence() int64 {
	e.totals.Count[Enqueue]++
	e.lastSequence++
	return e.lastSequence
}
