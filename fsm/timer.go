package fsm

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

type timerKind uint8

const (
	waitTimer        timerKind = iota // id is a sequence number
	sessionLockTimer                  // id is a session
	sessionWorkTimer                  // id is a session that dispatch did not finish
	queueTimer                        // sub is a queue that dispatch did not finish
	expireIDsTimer
	reapTimer
	// These three kinds stop while timers are paused.
	expiryTimer   // id is a sequence number
	scheduleTimer // id is a sequence number
	idleTimer
	// retryTimer ends the wait of a task that found no room for the messages of the queue sub.
	retryTimer
	archiveTimer
)

// timer is a deadline of one entity. Each entity has its own run of timers and one
// place in wakes, so that a million deadlines in one do not hold up the others.
type timer struct {
	entity model.EntityID
	kind   timerKind
	sub    model.SubQueue
	due    message.Time
	id     uint64
}

func (t timer) pausable() bool { return t.kind >= expiryTimer && t.kind <= idleTimer }

// steadyDue is when a timer is due in steady time. Those that can be paused wait for a moment, and all others for a span.
func (m *Machine) steadyDue(t timer) message.Time {
	if t.pausable() {
		return t.due + m.rewound
	}
	return t.due
}

// ofMessage reports whether the timer belongs to one message, which has no other.
func (t timer) ofMessage() bool {
	return t.kind == waitTimer || t.kind == expiryTimer || t.kind == scheduleTimer
}

func timerLess(a, b timer) bool {
	switch {
	case a.entity != b.entity:
		return a.entity < b.entity
	case a.pausable() != b.pausable():
		return b.pausable()
	case a.due != b.due:
		return a.due < b.due
	case a.id != b.id:
		return a.id < b.id
	case a.kind != b.kind:
		return a.kind < b.kind
	default:
		return a.sub < b.sub
	}
}

// wake is in steady time, and no later than an entity's first timer. Removing a timer leaves it, since waking for nothing is cheap.
type wake struct {
	due    message.Time
	entity model.EntityID
}

func wakeLess(a, b wake) bool { return a.due < b.due || a.due == b.due && a.entity < b.entity }

// NextDeadline is when the machine next needs an entry. It may have passed already.
func (m *Machine) NextDeadline() (message.Time, bool) {
	if m.turns.Len() > 0 || m.archivesMustShrink() {
		return m.now, true
	}
	first, found := m.wakes.Min()
	return m.momentOf(first.due), found
}

func (m *Machine) addTimer(e *entity, t timer) {
	t.entity = e.id
	m.spend(treeWork)
	if m.timers.add(t) {
		m.countTimer(e, t, 1)
	}
	// A timer that is already due must not put its entity ahead of those that have waited.
	if due := max(m.steadyDue(t), m.steadyNow()); e.wakeAt == 0 || due < e.wakeAt {
		m.setWake(e, due)
	}
}

func (m *Machine) removeTimer(e *entity, t timer) {
	t.entity = e.id
	m.spend(treeWork)
	if m.timers.remove(t) {
		m.countTimer(e, t, -1)
	}
}

// countTimer adds a timer to the memory of its entity, or with -1 takes it out.
func (m *Machine) countTimer(e *entity, t timer, change int64) {
	m.charge(e, change*timerBytes)
	if t.ofMessage() {
		m.messageTimers += change
	}
}

func (m *Machine) setWake(e *entity, due message.Time) {
	m.spend(treeWork)
	m.wakes.Delete(wake{e.wakeAt, e.id})
	if e.wakeAt = due; due != 0 {
		m.wakes.Set(wake{due, e.id})
	}
}

// nextTimer puts a due lock ahead of due messages, of which there may be a million.
func (m *Machine) nextTimer(e *entity) (timer, bool) {
	first, found := m.timers.first(e.id, false)
	if m.timersPaused || e.moving[schedule] || found && first.due <= m.steadyNow() {
		return first, found
	}
	if other, exists := m.timers.first(e.id, true); exists && (!found || m.steadyDue(other) < first.due) {
		return other, true
	}
	return first, found
}

func (m *Machine) rewake(e *entity) {
	var due message.Time
	if t, found := m.nextTimer(e); found {
		due = max(m.steadyDue(t), m.steadyNow())
	}
	m.setWake(e, due)
}

// runTimers gives each entity that has deadlines due a share of the entry's steps.
func (m *Machine) runTimers() {
	m.beginPhase(timerPhaseWork)
	var due []*entity
	m.wakes.Scan(func(w wake) bool {
		if w.due <= m.steadyNow() {
			due = append(due, m.entities[w.entity])
		}
		return w.due <= m.steadyNow() && len(due) < timerStepsPerEntry
	})
	budget := timerStepsPerEntry
	for i, e := range due {
		if budget <= 0 || m.phaseLeft() <= 0 {
			return
		}
		m.beginShare(len(due)-i, leastShare)
		steps, share := 0, max(timerStepsPerEntry/len(due), leastTimerSteps)
		for m.mayStep(steps, share) {
			t, found := m.nextTimer(e)
			if !found || m.steadyDue(t) > m.steadyNow() {
				break
			}
			steps += max(1, m.fire(e, t))
		}
		budget -= steps
		m.rewake(e)
	}
}

// fire returns the steps taken, if they may be more than one.
func (m *Machine) fire(e *entity, t timer) int {
	if t.kind == scheduleTimer && m.postponeActivation(e, int64(t.id)) {
		return 0
	}
	m.removeTimer(e, t)
	if e.deleted && t.kind != reapTimer {
		return 0
	}
	switch sequence := int64(t.id); t.kind {
	case waitTimer:
		m.endWait(&e.queues[t.sub], sequence)
	case sessionLockTimer:
		m.endSessionLock(e, sessionID(t.id))
	case sessionWorkTimer:
		if m.session(e, sessionID(t.id)) != nil {
			m.editSession(e, sessionID(t.id))
		}
	case queueTimer:
		m.markQueue(&e.queues[t.sub])
	case expireIDsTimer:
		return m.expireIDs(e)
	case reapTimer:
		return m.reap(e)
	case expiryTimer:
		m.expire(&e.queues[model.Main], sequence, m.takeReady(&e.queues[model.Main], sequence))
	case scheduleTimer:
		return m.activate(e, sequence)
	case idleTimer:
		m.checkIdle(e)
	case retryTimer:
		m.stopMoving(&e.queues[t.sub], false)
	case archiveTimer:
		return m.expireArchived(e)
	}
	return 0
}

// retryAt is when, in steady time, work that found no room tries again. All such work shares one entry a second.
func (m *Machine) retryAt() message.Time {
	const period = message.Time(message.Second)
	now := m.steadyNow()
	return now - now%period + period
}
