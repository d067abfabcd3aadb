package fsm

import (
	"cmp"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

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
	if m.version >= Version2 {
		sends := []Send{{Entity: p.Queue.Entity, Messages: p.Messages}}
		return m.beginArrival(&arrival{Transaction: Transaction{Sends: sends}, direct: true, sub: p.Queue.Sub}, from)
	}
	ship := shipment{parcels: make([]parcel, len(p.Messages))}
	q, err := m.liveQueue(p.Queue)
	for i, payload := range p.Messages {
		err = cmp.Or(err, m.unpack(from, payload, &ship.parcels[i]))
		ship.bytes += int64(ship.parcels[i].size)
	}
	if err == nil {
		err = m.checkPlace(q, &ship)
	}
	if err != nil {
		m.abort(&ship)
		return refuse(err)
	}
	m.touch(q.entity)
	for i := range ship.parcels {
		m.placeOne(q, &ship.parcels[i])
	}
	return Result{}
}

func (m *Machine) placeOne(q *queue, p *parcel) {
	switch e := q.entity; {
	case q.sub != model.Main:
		// The reason is among the message's own properties, as when a receiver gives it.
		m.arriveDead(q, p, model.ByReceiver)
	case e.kind == model.Queue && p.head.ScheduledAt > m.now:
		m.schedule(e, p, 0)
	default:
		m.enqueue(e, p)
	}
	m.finish(p)
}

func (q *queue) checkPlaceable() *model.Error {
	if q.sub == model.Main && q.entity.kind == model.Topic {
		return model.Errorf(model.NotAllowed, "The topic '%s' holds no messages itself. Name one of its subscriptions.", q.path())
	}
	return nil
}

func (m *Machine) checkPlace(q *queue, ship *shipment) *model.Error {
	if err := q.checkPlaceable(); err != nil {
		return err
	}
	for i := range ship.parcels {
		if q.sub == model.Main && q.entity.lacksSession(&ship.parcels[i]) {
			return model.ErrSessionIDMissing
		}
	}
	return m.checkQuota(q.entity.top(), ship.bytes)
}
