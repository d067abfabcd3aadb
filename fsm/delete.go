package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// deleteEntity hides an entity at once. Its messages go in steps, by reap, as do the receivers and rules that the share does not reach.
func (m *Machine) deleteEntity(e *entity) {
	var subscriptions []*entity
	m.eachNamed(e.id, model.Subscription, func(s *entity) bool {
		subscriptions = append(subscriptions, s)
		return true
	})
	for _, s := range subscriptions {
		m.deleteEntity(s)
	}
	e.deleted = true
	m.spend(entityWork)
	for !m.shareSpent() && m.reapLink(e) {
	}
	m.names.Delete(e.nameRow())
	m.countEntity(e, -1)
	m.stampAccessRules(nil, e.settings.AccessRules)
	m.effects.Changed = append(m.effects.Changed, e.id)
	m.addTimer(e, timer{kind: reapTimer, due: m.steadyNow()})
}

// reap removes a slice of what a deleted entity held, and at last the entity. It returns the steps taken.
func (m *Machine) reap(e *entity) int {
	steps := 0
	for m.mayStep(steps, reapStepsPerTimer) && (m.reapLink(e) || m.reapOne(e)) {
		steps++
	}
	switch {
	case !m.mayStep(steps, reapStepsPerTimer):
		m.addTimer(e, timer{kind: reapTimer, due: m.steadyNow()})
	case e.children == 0:
		m.charge(e, -e.memoryBytes())
		delete(m.entities, e.id)
		m.entityOrder.Delete(entityKey(e.id))
		if e.parent != nil {
			// A deleted topic stays until its last subscription has given back its share of the size.
			if e.parent.children--; e.parent.deleted {
				m.addTimer(e.parent, timer{kind: reapTimer, due: m.steadyNow()})
			}
		}
	}
	return steps
}

// reapLink closes one receiver of a deleted entity or removes one rule, and reports false if there is neither.
func (m *Machine) reapLink(e *entity) bool {
	for r := range e.receivers.from(0) {
		m.closeReceiver(r, model.EntityNotFound(e.path().String()))
		return true
	}
	for _, row := range m.ruleRows(e.id, 0, 1) {
		m.removeRule(e, row)
		return true
	}
	return false
}

func (m *Machine) reapOne(e *entity) bool {
	for sub := range e.queues {
		q := &e.queues[sub]
		if row, found := m.ready.First(q.key(0)); found {
			m.destroy(q, m.takeReady(q, int64(row.Key.Number)))
			return true
		}
		if row, found := m.unready.First(q.key(0)); found {
			m.destroy(q, m.takeUnready(q, int64(row.Key.Number)).record)
			return true
		}
	}
	if m.reapArchive(e) {
		return true
	}
	if row, found := m.sessions.First(table.Key{Run: uint64(e.id)}); found {
		s := m.editSession(e, row.Value.id)
		m.clearState(e, s)
		m.removeSession(e, s)
		return true
	}
	if key, found := m.firstSeenID(e); found {
		m.forgetID(e, key)
		return true
	}
	for _, pausable := range [...]bool{false, true} {
		if t, found := m.timers.first(e.id, pausable); found {
			m.removeTimer(e, t)
			return true
		}
	}
	return false
}

// touch notes activity, which keeps an entity and its topic from being deleted as idle.
func (m *Machine) touch(e *entity) { e.accessedAt, e.top().accessedAt = m.now, m.now }

// Touch notes activity that needs no other command, such as a peek.
type Touch struct{ Entity model.EntityID }

func (t *Touch) code(c *codec.Coder) { codec.Uint(c, &t.Entity) }

func (t *Touch) apply(m *Machine, _ *lease) Result {
	if e := m.live(t.Entity); e != nil {
		m.touch(e)
	}
	return Result{}
}

func (e *entity) idleAt() message.Time {
	return max(e.accessedAt, e.updatedAt).Add(e.settings.AutoDeleteOnIdle)
}

func (m *Machine) armIdleCheck(e *entity) {
	m.removeTimer(e, timer{kind: idleTimer, due: e.idleCheckAt})
	e.idleCheckAt = 0
	if due := e.idleAt(); due < message.EndOfTime {
		e.idleCheckAt = due
		m.addTimer(e, timer{kind: idleTimer, due: due})
	}
}

func (m *Machine) checkIdle(e *entity) {
	// The time for which timers were paused is no idleness, and resumingTimers may not have come to the entity yet.
	if m.inUse(e) || m.hasTask(resumeLane) {
		m.touch(e)
	}
	if e.idleAt() <= m.now {
		m.reportIdleDeletion(e)
		m.deleteEntity(e)
		return
	}
	m.armIdleCheck(e)
}

func (m *Machine) reportIdleDeletion(e *entity) {
	info := m.describe(e)
	deletion := IdleDeletion{Path: info.Path, Messages: info.Messages()}
	if e.kind == model.Topic {
		deletion.Messages = e.backlog
	}
	m.effects.IdleDeletions = append(m.effects.IdleDeletions, deletion)
}

// inUse covers the activity that lasts: a waiting receiver, a scheduled message, being part of a forwarding chain.
func (m *Machine) inUse(e *entity) bool {
	m.spend(treeWork)
	used := e.receivers.len() > 0 || e.counts[schedule].Scheduled > 0 || e.settings.ForwardTo != "" ||
		e.parent == nil && m.forwardTargets[model.ForwardTarget(e.name)] > 0
	m.eachNamed(e.id, model.Subscription, func(s *entity) bool {
		used = used || m.inUse(s)
		return !used
	})
	return used
}
