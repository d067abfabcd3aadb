package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// schedule keeps a message in its queue or topic until its time, under a reserved
// sequence number or else the next one. A topic's rules run only at that time.
func (m *Machine) schedule(e *entity, p *parcel, sequence int64) {
	p.flags |= wasScheduled
	due := min(p.head.ScheduledAt, message.EndOfTime)
	q, r := &e.queues[schedule], m.newRecord(e, p)
	r.expiresAt = expiry(e, p, due)
	m.adopt(q, &r)
	if at, found := m.seek(&e.queues[model.Main], sequence); sequence < 1 || sequence > e.lastSequence || found && at.sequence == sequence {
		e.lastSequence++
		sequence = e.lastSequence
	}
	scheduled := unreadyRecord{record: r, waitState: waitScheduled, until: due}
	if e.settings.RequiresSession && m.version >= Version2 {
		m.spend(4 * treeWork)
		scheduled.lock = sessionHash(e, p.head.SessionID.Text)
	}
	m.putUnready(q, sequence, scheduled)
}

// Reserve sets sequence numbers aside, since a schedule inside a transaction is
// answered with its numbers before the commit. Result.Value is the first, an int64.
type Reserve struct {
	Entity model.EntityID
	Count  uint8
}

func (r *Reserve) code(c *codec.Coder) {
	codec.Uint(c, &r.Entity)
	codec.Uint(c, &r.Count)
}

func (r *Reserve) apply(m *Machine, _ *lease) Result {
	e := m.live(r.Entity)
	if e == nil {
		return refuse(model.ErrEntityDeleted)
	}
	first := e.lastSequence + 1
	e.lastSequence += int64(r.Count)
	return Result{Value: first}
}

// postponeActivation reports whether a due message is left to a task or waits for a fetch. Its timer stays until then.
func (m *Machine) postponeActivation(e *entity, sequence int64) bool {
	q := &e.queues[schedule]
	switch {
	case e.deleted || m.version < Version2:
		return false
	case e.kind == model.Topic:
		m.execute(&activation{topic: e.id, mover: m.startMoving(q)}, nil, 0)
		return true
	}
	scheduled, _ := m.unready.Get(q.key(sequence))
	if !m.hasColdProperties(&scheduled.record) {
		return false
	}
	e.moving[schedule] = true
	m.fetchForQueue(q)
	return true
}

// activate sends a scheduled message anew: it gets a new sequence number, and its time to live starts.
func (m *Machine) activate(e *entity, sequence int64) int {
	q := &e.queues[schedule]
	p := m.repack(q, m.takeUnready(q, sequence).record)
	steps := m.arrive(e, p)
	m.finish(p)
	m.noteFallenDue(e, sequence)
	m.touch(e)
	return steps
}
