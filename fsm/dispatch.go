package fsm

import (
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// manyReady is more than a burst between two grants of credit.
const manyReady = 1024

// markQueue has dispatch look at a queue before the entry ends.
func (m *Machine) markQueue(q *queue) {
	if !q.dirty {
		q.dirty = true
		m.spend(2 * treeWork)
		m.dirtyQueues = append(m.dirtyQueues, q)
	}
}

// dispatch hands ready messages to receivers and forwarding targets, so that the
// entry that makes a message available also delivers it. Sessions go first, since
// a queue picks from the sessions that they leave free.
func (m *Machine) dispatch() {
	m.beginPhase(dispatchPhaseWork)
	budget := dispatchStepsPerEntry
	for queueAt, sessionAt := 0, 0; ; {
		share := min(max(budget, 0), dispatchStepsPerQueue)
		if m.version >= Version2 {
			// Every queue gets at least one step, however many went before it.
			share = dispatchStepsPerQueue
			m.beginShare(max(len(m.dirtySessions)-sessionAt+len(m.dirtyQueues)-queueAt, 1), 0)
		}
		if sessionAt < len(m.dirtySessions) {
			budget -= m.dispatchSession(m.dirtySessions[sessionAt], share)
			sessionAt++
		} else if queueAt < len(m.dirtyQueues) {
			budget -= m.dispatchQueue(m.dirtyQueues[queueAt], share)
			queueAt++
		} else {
			break
		}
	}
	clear(m.dirtyQueues)
	clear(m.dirtySessions)
}

func (m *Machine) dispatchQueue(q *queue, budget int) (steps int) {
	defer func() { q.dirty = false }()
	switch {
	case q.entity.deleted || q.counts.Ready == 0:
		return 0
	case q.forwardSetting() != "" && m.version >= Version2:
		m.startForwarding(q)
		return 0
	case q.forwardSetting() != "":
		steps = m.forward(q, budget)
	case len(q.line) == 0 || !q.entity.settings.Status.AllowsReceive() && q.entity.kind != model.Topic:
		return 0
	case q.hasSessions():
		steps = m.assignSessions(q, budget)
	default:
		steps = m.serveLine(q, budget)
		if steps > 0 && q.counts.Ready > manyReady && q.sub == model.Main && q.entity.kind == model.Queue {
			m.effects.ReceiversBehind = append(m.effects.ReceiversBehind, q.entity.id)
		}
	}
	if !m.mayStep(steps, budget) {
		m.addTimer(q.entity, timer{kind: queueTimer, sub: q.sub, due: m.steadyNow()})
	}
	return steps
}

// serveLine grants one message at a time, in turn, so that receivers share the work.
func (m *Machine) serveLine(q *queue, budget int) (steps int) {
	firstHeld, grantsBefore := m.firstHeld(q), len(m.effects.Grants)
	for ; m.mayStep(steps, budget); steps++ {
		row, found := m.ready.First(q.key(0))
		if !found {
			break
		}
		sequence := int64(row.Key.Number)
		if m.isExpired(q, sequence, &row.Value) {
			m.expire(q, sequence, m.takeReady(q, sequence))
			continue
		}
		if firstHeld != 0 && sequence >= firstHeld && m.hold(q, sequence, row.Value.enqueuedAt) {
			break
		}
		r := m.nextInLine(q)
		if r == nil {
			break
		}
		m.grant(r, sequence)
		if r.wants() {
			m.joinLine(r)
		}
	}
	if len(m.effects.Grants) > grantsBefore {
		m.endYielding(q)
	}
	return steps
}

func (m *Machine) grant(r *receiver, sequence int64) {
	unready := unreadyRecord{
		record: m.takeReady(r.queue, sequence), grant: table.Key{Run: r.handle, Number: r.granted}, epoch: r.epoch, unseen: r.deleting,
	}
	r.granted++
	m.effects.Grants = append(m.effects.Grants, Grant{r.epoch, r.id, r.round, m.lock(r.queue, sequence, unready)})
}
