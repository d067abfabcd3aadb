package fsm

import (
	"cmp"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Send enqueues messages in a queue or topic, all or none. Each payload is a stored message.
type Send struct {
	Entity model.EntityID
	// Via is the queue that a send-via link names. Its transfer dead-letter queue takes what a disabled or full Entity cannot.
	Via      model.EntityID
	Messages []Payload
	// With Numbered, Result.Value is the []int64 of sequence numbers. Then a dropped duplicate uses one up too.
	// Without it, Result.Value is a model.Undelivered, or nil if that would be zero.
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
	cause model.Cause
}

func (s *Send) apply(m *Machine, from *lease) Result {
	if m.takesSteps(s) {
		return m.beginArrival(&arrival{Transaction: Transaction{Sends: []Send{*s}}, numbered: s.Numbered}, from)
	}
	ship, err := m.prepare(s, m.parcelsFor(s), from, nil)
	if err != nil {
		m.abort(&ship)
		return refuse(err)
	}
	before := ship.target.markUndelivered()
	if sequences := m.ship(&ship); s.Numbered {
		return Result{Value: sequences}
	}
	return sendResult(ship.target.undeliveredSince(before))
}

// parcelsFor is for a Send that ends within its own step. Most have one message, and those need no new memory.
func (m *Machine) parcelsFor(s *Send) []parcel {
	if len(s.Messages) != 1 {
		return make([]parcel, len(s.Messages))
	}
	m.loneParcel[0] = parcel{}
	return m.loneParcel[:]
}

// takesSteps reports whether a send may be too much work to do at once.
func (m *Machine) takesSteps(s *Send) bool {
	const fewMessages = 8
	e := m.live(s.Entity)
	return m.version >= Version2 && (len(s.Messages) > fewMessages || e != nil && e.kind == model.Topic)
}

// prepare checks a Send that is to follow the earlier shipments. The caller must ship or abort it.
func (m *Machine) prepare(s *Send, parcels []parcel, from *lease, earlier []shipment) (shipment, *model.Error) {
	ship := shipment{Send: s, target: m.live(s.Entity), parcels: parcels}
	var err *model.Error
	for i, payload := range s.Messages {
		err = cmp.Or(err, m.unpack(from, payload, &ship.parcels[i]))
		ship.bytes += int64(ship.parcels[i].size)
	}
	if err != nil {
		return ship, err
	}
	if err := checkTarget(ship.target); err != nil {
		return ship, err
	}
	for i := range ship.parcels {
		if err := m.checkMessage(ship.target, &ship.parcels[i]); err != nil {
			return ship, err
		}
	}
	if err := m.checkFanOut(ship.target, ship.parcels); err != nil {
		return ship, err
	}
	return ship, m.route(&ship, earlier)
}

func checkTarget(target *entity) *model.Error {
	switch {
	case target == nil:
		return model.ErrEntityDeleted
	case target.kind == model.Subscription:
		return model.NotSendable(target.path())
	default:
		return nil
	}
}

// route finds room for a shipment: in its target, or else in the transfer dead-letter queue of the queue that it is sent via.
func (m *Machine) route(ship *shipment, earlier []shipment) *model.Error {
	if err := m.checkSizeLimitFor(ship, earlier); err != nil {
		return err
	}
	check := func(e *entity) (model.Cause, *model.Error) {
		if cause, err := m.checkRoom(e, ship.bytes+bytesFor(e, earlier)); err != nil {
			return cause, err
		}
		if err := m.checkMemory(e, e.growthFor(len(ship.Messages))); err != nil {
			return model.TargetFull, err
		}
		return model.NoCause, nil
	}
	var err *model.Error
	ship.cause, err = check(ship.target)
	if via := m.live(ship.Via); err != nil && via != nil && via.kind == model.Queue && via != ship.target {
		ship.via = via
		_, err = check(via)
	}
	return err
}

func bytesFor(e *entity, shipments []shipment) (bytes int64) {
	for i := range shipments {
		if s := &shipments[i]; s.via == e || s.via == nil && s.target == e {
			bytes += s.bytes
		}
	}
	return bytes
}

func (e *entity) lacksSession(p *parcel) bool {
	return e.settings.RequiresSession && p.head.SessionID.IsNull()
}

func (m *Machine) checkMessage(e *entity, p *parcel) *model.Error {
	if e.lacksSession(p) {
		return model.ErrSessionIDMissing
	}
	if e.settings.Unmatched == model.RejectUnmatched && !m.isRepeat(e, p) && len(m.match(e, p, e.lastSequence+1)) == 0 {
		return e.refuseUnmatched()
	}
	return nil
}

func (e *entity) refuseUnmatched() *model.Error {
	e.totals.Count[model.Unmatch]++
	return model.Errorf(model.NotAllowed, "No subscription of the topic '%s' matches the message, and the topic refuses unmatched messages.", e.name)
}

func (e *entity) checkSendable() *model.Error {
	if !e.settings.Status.AllowsSend() {
		return model.Errorf(model.EntityDisabled, "Messages cannot be sent to '%s': the messaging entity is currently disabled (%s).", e.name, e.settings.Status)
	}
	return nil
}

// checkRoom says why a queue or topic cannot take so many bytes now.
func (m *Machine) checkRoom(e *entity, bytes int64) (model.Cause, *model.Error) {
	if err := e.checkSendable(); err != nil {
		return model.TargetDisabled, err
	}
	if err := m.checkQuota(e, bytes); err != nil {
		return model.TargetFull, err
	}
	return model.NoCause, nil
}

func (m *Machine) checkQuota(e *entity, bytes int64) *model.Error {
	if quota := m.quotaMegabytes(e) << 20; e.size+bytes > quota {
		return model.Errorf(model.QuotaExceeded, "The maximum entity size has been reached or exceeded for %s: '%s'. Size of entity in bytes: %d, Max entity size in bytes: %d.",
			e.kind, e.name, e.size, quota)
	}
	return nil
}

func (m *Machine) abort(ship *shipment) {
	for i := range ship.parcels {
		m.drop(ship.parcels[i].content)
	}
}

// destination is the entity that takes the messages.
func (ship *shipment) destination() *entity {
	if ship.via != nil {
		return ship.via
	}
	return ship.target
}

func (m *Machine) ship(ship *shipment) (sequences []int64) {
	m.touch(ship.destination())
	for i := range ship.parcels {
		m.shipOne(ship, i, &ship.parcels[i], m.now)
		if ship.Numbered {
			sequences = append(sequences, ship.destination().lastSequence)
		}
	}
	return sequences
}

// shipOne places the i-th message of a shipment that was sent at a time.
func (m *Machine) shipOne(ship *shipment, i int, p *parcel, sentAt message.Time) {
	switch e := ship.destination(); {
	case ship.via != nil:
		m.arriveDead(&e.queues[model.TransferDeadLetterQueue], p, ship.cause)
	case m.dropIfRepeat(e, p):
		if ship.Numbered {
			e.lastSequence++
		}
	case p.head.ScheduledAt > sentAt && ship.Reserved != 0:
		m.schedule(e, p, ship.Reserved+int64(i))
	case p.head.ScheduledAt > sentAt:
		m.schedule(e, p, 0)
	default:
		m.arrive(e, p)
		m.noteIfAlreadyDue(e, ship.Send, i, p)
	}
	m.finish(p)
}

// arrive places a message at the tail of a queue, or in the subscriptions of a topic. It returns the steps taken.
func (m *Machine) arrive(e *entity, p *parcel) int {
	if e.kind == model.Topic {
		return m.publish(e, p)
	}
	m.enqueue(e, p)
	return 1
}

// enqueue appends to a queue or subscription.
func (m *Machine) enqueue(e *entity, p *parcel) {
	if e.lacksSession(p) {
		m.arriveDead(&e.queues[model.DeadLetterQueue], p, model.SessionIDMissing)
		return
	}
	q, r := &e.queues[model.Main], m.newRecord(e, p)
	if e.settings.RequiresSession {
		r.session = m.openSession(e, p.head.SessionID.Text).id
	}
	m.adopt(q, &r)
	m.putReady(q, e.nextSequence(), r)
}

// nextSequence numbers a message that enters the entity.
func (e *entity) nextSequence() int64 {
	e.totals.Count[model.Enqueue]++
	e.lastSequence++
	return e.lastSequence
}
