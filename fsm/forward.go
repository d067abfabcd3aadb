package fsm

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/text"
)

// forwardSetting is where the queue's messages go by themselves, or "".
func (q *queue) forwardSetting() string {
	switch q.sub {
	case model.Main:
		return q.entity.settings.ForwardTo
	case model.DeadLetterQueue:
		return q.entity.settings.ForwardDeadLetteredMessagesTo
	default:
		return ""
	}
}

// forwards reports whether the queue's messages move on by themselves now.
func (q *queue) forwards() bool {
	return q.forwardSetting() != "" && q.entity.settings.Status.AllowsReceive()
}

// forward moves ready messages on at version 1, oldest first, and returns the steps taken. What
// cannot be forwarded is dead-lettered, and a dead letter then goes to the transfer dead-letter queue.
func (m *Machine) forward(q *queue, budget int) (steps int) {
	if !q.forwards() {
		return 0
	}
	target := m.forwardTarget(q)
	for steps < budget {
		row, found := m.ready.First(q.key(0))
		if !found {
			break
		}
		steps++
		if sequence := int64(row.Key.Number); !m.endUnforwardable(q, sequence, &row.Value, target) {
			steps += m.transfer(q, sequence, m.takeReady(q, sequence), target)
		}
	}
	return steps
}

func (m *Machine) forwardTarget(q *queue) *entity {
	m.spend(2 * treeWork)
	return m.lookup(model.Path{Name: model.ForwardTarget(q.forwardSetting())})
}

// endUnforwardable expires or dead-letters a ready message that cannot go to the target, and reports whether it did.
func (m *Machine) endUnforwardable(q *queue, sequence int64, r *record, target *entity) bool {
	if m.isExpired(q, sequence, r) {
		m.expire(q, sequence, m.takeReady(q, sequence))
		return true
	}
	cause := m.checkForward(target, r)
	if cause != model.NoCause {
		m.deadLetter(q, sequence, m.takeReady(q, sequence), cause)
	}
	return cause != model.NoCause
}

func (m *Machine) checkForward(target *entity, r *record) model.Cause {
	switch {
	case r.hops >= maxHops:
		return model.HopLimitExceeded
	case target == nil:
		return model.TargetMissing
	case target.settings.RequiresSession && m.readProperties(r).SessionID.IsNull():
		return model.TargetNeedsSession
	default:
		cause, _ := m.checkRoom(target, int64(r.size))
		return cause
	}
}

// forwardFrom makes the changes that a message gets on its way out of q.
func (m *Machine) forwardFrom(q *queue, sequence int64, r *record, p *parcel) {
	p.hops++
	if q.sub == model.DeadLetterQueue {
		envelope := r.envelope(sequence)
		envelope.Explain(p.all)
		source := q.entity.path()
		if m.version >= Version2 {
			// Service Bus keeps the names of queues and topics in lower case.
			source.Name = text.ToLower(source.Name)
		}
		p.all.DeadLetterSource, p.patched = message.StringValue(source.String()), true
	}
}

func (m *Machine) transfer(q *queue, sequence int64, r record, target *entity) (steps int) {
	p := m.repack(q, r)
	m.forwardFrom(q, sequence, &r, p)
	// A dead letter is no repeat, though its id may have passed the target on the way here: dropping it would lose the only copy.
	if q.sub == model.DeadLetterQueue || !m.dropIfRepeat(target, p) {
		steps = m.arrive(target, p)
	}
	m.finish(p)
	q.entity.totals.Count[model.Forward]++
	m.touch(q.entity)
	m.touch(target)
	return steps
}
