package fsm

import "raftbus/fsm/codec"

// Place appends messages that come from another namespace to one queue, subscription or dead-letter
// queue, all or none. They were accepted once already, so no rule and no duplicate detection sees them.
type Place struct {
	Queue    QueueID
	Messages []Payload
}

func (p *Place) code(c *codec.Coder) {
	p.Queue.code(c)
	codec.List(c, &p.Messages, codePayload)
}

func (p *Place) apply(m *Machine, from *lease) Result {
	ship := shipment{parcels: make([]parcel, len(p.Messages))}
	q, err := m.liveQueue(p.Queue)
	for i, payload := range p.Messages {
		err = firstError(err, m.unpack(from, payload, &ship.parcels[i]))
		ship.bytes += int64(ship.parcels[i].size)
	}
	if err == nil {
		err = m.checkPlace(q, &ship)
	}
	if err != nil {
		m.abort(&ship)
		return refuse(err)
	}
	e := q.entity
	m.touch(e)
	for i := range ship.parcels {
		switch arrival := &ship.parcels[i]; {
		case q.sub != Main:
			// The reason is among the message's own properties, as when a receiver gives it.
			m.arriveDead(q, arrival, ByReceiver)
		case e.kind == Queue && arrival.head.ScheduledAt > m.now:
			m.schedule(e, arrival, 0)
		default:
			m.enqueue(e, arrival)
		}
		m.finish(&ship.parcels[i])
	}
	return Result{}
}

func (m *Machine) checkPlace(q *queue, ship *shipment) *Error {
	if q.sub == Main && q.entity.kind == Topic {
		return Errorf(NotAllowed, "The topic '%s' holds no messages itself. Name one of its subscriptions.", q.path())
	}
	for i := range ship.parcels {
		if q.hasSessions() && ship.parcels[i].head.SessionID.IsNull() {
			return errSessionIDMissing
		}
	}
	return m.checkQuota(q.entity.top(), ship.bytes)
}
