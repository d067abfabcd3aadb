package fsm

import (
	"raftbus/fsm/model"
)

// deadLetter moves a record that was taken from q one sub-queue on. It keeps its sequence number.
func (m *Machine) deadLetter(q *queue, sequence int64, r record, cause model.Cause) {
	m.disown(q, &r)
	if cause <= model.Expired {
		// The message came to rest here, so a forward from the dead-letter queue starts a new chain.
		r.hops = 0
	}
	m.putDead(&q.entity.queues[q.sub+1], sequence, r, cause)
}

// arriveDead places a message straight into a dead-letter queue.
func (m *Machine) arriveDead(q *queue, p *parcel, cause model.Cause) {
	m.putDead(q, q.entity.nextSequence(), m.newRecord(q.entity, p), cause)
}

func (m *Machine) putDead(q *queue, sequence int64, r record, cause model.Cause) {
	r.cause = cause
	r.flags &^= wasDeferred
	m.adopt(q, &r)
	m.putReady(q, sequence, r)
	q.entity.totals.DeadLetters[cause]++
}

func (m *Machine) isExpired(q *queue, sequence int64, r *record) bool {
	if q.sub != model.Main || m.timersPaused {
		return false
	}
	return r.expiresAt != 0 && r.expiresAt <= m.now ||
		r.session != 0 && sequence <= m.session(q.entity, r.session).expiredThrough
}

// expire ends a record that was taken from q.
func (m *Machine) expire(q *queue, sequence int64, r record) {
	e := q.entity
	e.totals.Count[model.Expire]++
	if r.session != 0 && r.flags&wasDeferred == 0 {
		// As on Service Bus, a session does not go on with a step missing: what it holds now expires too.
		if s := m.editSession(e, r.session); sequence > s.expiredThrough {
			s.expiredThrough = e.lastSequence
		}
	}
	if e.settings.DeadLetteringOnMessageExpiration {
		m.deadLetter(q, sequence, r, model.Expired)
	} else {
		m.retire(q, sequence, r, model.WasExpired, "")
	}
}
