package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

// RewindTime sets the machine's time back, after it has followed clocks that were ahead. No stamp can do that.
//
// What waits for a span keeps what was left of it: locks, retries, and the machine's own work. What waits
// for a moment keeps that moment: schedules and expiry. So nothing comes earlier than it would have.
type RewindTime struct{ To message.Time }

func (r *RewindTime) code(c *codec.Coder) { codec.Int(c, &r.To) }

func (r *RewindTime) apply(m *Machine, _ *lease) Result {
	if r.To <= 0 || r.To >= m.now {
		return Result{}
	}
	by := m.now - r.To
	// Zero would mean no deadline.
	earlier := func(moment message.Time) message.Time { return max(moment-by, 1) }
	m.now, m.graceUntil = r.To, earlier(m.graceUntil)
	for _, e := range sortedValues(m.entities) {
		for _, t := range m.spanTimers(e) {
			m.moveTimer(e, t, earlier(t.due))
		}
		e.accessedAt, e.updatedAt = min(e.accessedAt, m.now), min(e.updatedAt, m.now)
		if e.idleCheckAt != 0 && !e.deleted {
			m.armIdleCheck(e)
		}
		m.rewake(e)
	}
	return Result{}
}

// spanTimers lists an entity's timers that measure a span, the earliest first. In that order, one that
// is moved back never lands on another that has yet to move. Of a deleted entity's, only the removal matters.
func (m *Machine) spanTimers(e *entity) (timers []timer) {
	m.timers.Ascend(timer{entity: e.id}, func(t timer) bool {
		if t.entity != e.id || t.pausable() {
			return false
		}
		if !e.deleted || t.kind == reapTimer {
			timers = append(timers, t)
		}
		return true
	})
	return timers
}

// moveTimer also changes the deadline in whatever the timer belongs to.
func (m *Machine) moveTimer(e *entity, t timer, due message.Time) {
	switch t.kind {
	case waitTimer:
		q, sequence := &e.queues[t.sub], int64(t.id)
		unready := m.takeUnready(q, sequence)
		unready.until = due
		if unready.waitState == waitLocked {
			m.putLocked(q, sequence, unready)
		} else {
			m.putUnready(q, sequence, unready)
		}
	case sessionLockTimer:
		m.lockSession(e, m.editSession(e, sessionID(t.id)), due)
	case expireIDsTimer:
		m.removeTimer(e, t)
		m.armExpireIDs(e, due)
	default:
		m.removeTimer(e, t)
		t.due = due
		m.addTimer(e, t)
	}
}
