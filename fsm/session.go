package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// sessionID stands for a session in its messages' records. Zero is none.
type sessionID uint64

// session exists while it has messages, a state or a holder. Change it only through editSession.
type session struct {
	entity model.EntityID
	id     sessionID
	name   string
	// holder is a receiver's handle, or zero. until ends its lock, in steady time.
	holder uint64
	until  message.Time
	// messages counts those in any state. While one is retrying, the later ones wait.
	messages, retrying int64
	// listedAs is the session's sequence number in freeSessions, or zero.
	listedAs       int64
	expiredThrough int64

	state     model.BlobID
	stateSize uint32
	stateAt   message.Time

	copiedAt uint64
	dirty    bool
}

func sessionKey(entity model.EntityID, id sessionID) table.Key {
	return table.Key{Run: uint64(entity), Number: uint64(id)}
}

// orderKey gives each session two runs of sequence numbers: its ready messages, and its unready ones.
func orderKey(id sessionID, unready bool, sequence int64) table.Key {
	key := table.Key{Run: uint64(id) << 1, Number: uint64(sequence)}
	if unready {
		key.Run++
	}
	return key
}

func (m *Machine) session(e *entity, id sessionID) *session {
	s, _ := m.sessions.Get(sessionKey(e.id, id))
	return s
}

// editSession returns a session that no snapshot shares, and has dispatch look at it before the entry ends.
func (m *Machine) editSession(e *entity, id sessionID) *session {
	s := m.session(e, id)
	if s == nil {
		broken("'%s' has no session %d", e.path(), id)
	}
	if s.copiedAt != m.snapshots {
		own := *s
		s, own.copiedAt = &own, m.snapshots
		m.sessions.Set(sessionKey(e.id, id), s)
	}
	if !s.dirty {
		s.dirty = true
		m.spend(4 * rowWork)
		m.dirtySessions = append(m.dirtySessions, s)
	}
	return s
}

// openSession is editSession by name, and creates the session if need be.
func (m *Machine) openSession(e *entity, name string) *session {
	s := m.sessionNamed(e, name)
	if s == nil {
		m.lastSession++
		s = &session{entity: e.id, id: m.lastSession, name: name, copiedAt: m.snapshots}
		m.sessions.Set(sessionKey(e.id, s.id), s)
		m.sessionNames.Set(sessionName{e.id, name, s.id})
		e.sessions++
		// Two of the four are for the search for another spelling.
		m.spend(rowWork + 4*treeWork)
		m.charge(e, s.memoryBytes())
	}
	return m.editSession(e, s.id)
}

func (m *Machine) removeSession(e *entity, s *session) {
	if s.messages != 0 || s.holder != 0 {
		broken("a session of '%s' is removed with %d messages and the holder %d", e.path(), s.messages, s.holder)
	}
	m.list(s, 0)
	m.sessions.Delete(sessionKey(e.id, s.id))
	m.sessionNames.Delete(sessionName{entity: e.id, name: s.name})
	e.sessions--
	m.spend(rowWork + 2*treeWork)
	m.charge(e, -s.memoryBytes())
}

// list files a session in freeSessions under its oldest ready message, or with zero takes it out.
func (m *Machine) list(s *session, sequence int64) {
	if s.listedAs != 0 {
		m.freeSessions.Delete(table.Key{Run: uint64(s.entity), Number: uint64(s.listedAs)})
	}
	if s.listedAs = sequence; sequence != 0 {
		m.freeSessions.Set(table.Key{Run: uint64(s.entity), Number: uint64(sequence)}, s.id)
	}
}

// oldestReady is zero if the session has no ready message.
func (m *Machine) oldestReady(s *session) int64 {
	if row, found := m.sessionOrder.First(orderKey(s.id, false, 0)); found {
		return int64(row.Key.Number)
	}
	return 0
}

// dispatchSession grants a session's messages to its holder in order, or else files it as free or removes it.
func (m *Machine) dispatchSession(s *session, budget int) (steps int) {
	defer func() { s.dirty = false }()
	e := m.live(s.entity)
	if e == nil {
		return 0
	}
	q, holder := &e.queues[model.Main], e.receivers.get(s.holder)
	sequence := m.oldestReady(s)
	for ; sequence != 0; sequence = m.oldestReady(s) {
		r, _ := m.ready.Get(q.key(sequence))
		expired := m.isExpired(q, sequence, &r)
		if !expired && (holder == nil || !holder.hasCredit() || holder.lease.Suspended || s.retrying > 0 || !e.settings.Status.AllowsReceive()) {
			break
		}
		if !m.mayStep(steps, budget) {
			m.addTimer(e, timer{kind: sessionWorkTimer, due: m.steadyNow(), id: uint64(s.id)})
			break
		}
		steps++
		if expired {
			m.expire(q, sequence, m.takeReady(q, sequence))
		} else {
			m.grant(holder, sequence)
		}
	}
	if holder != nil || s.retrying > 0 {
		sequence = 0
	}
	if sequence != s.listedAs {
		m.list(s, sequence)
		m.markQueue(q)
	}
	if holder == nil && s.messages == 0 && s.state == 0 {
		m.removeSession(e, s)
	}
	return steps
}

// assignSessions gives each waiting receiver the free session with the oldest message.
func (m *Machine) assignSessions(q *queue, budget int) (steps int) {
	for ; m.mayStep(steps, budget); steps++ {
		row, found := m.freeSessions.First(table.Key{Run: uint64(q.entity.id)})
		if !found {
			break
		}
		r := m.nextInLine(q)
		if r == nil {
			break
		}
		m.acceptSession(r, m.editSession(q.entity, row.Value))
	}
	return steps
}

func (m *Machine) acceptSession(r *receiver, s *session) {
	if s.holder != 0 || r.session != 0 {
		broken("receiver %d of '%s' accepts a session that %d holds", r.handle, r.queue.path(), s.holder)
	}
	r.session = s.id
	if r.takeover.nonExclusive {
		r.takeover.sessionLock = m.nextLock()
	}
	m.list(s, 0)
	m.setHolder(s, r)
}

// setHolder starts a full lock, and tells the receiver's node.
func (m *Machine) setHolder(s *session, r *receiver) {
	s.holder = r.handle
	m.lockSession(r.queue.entity, s, m.steadyAfter(r.queue.entity.settings.LockDuration))
	if !r.stopped {
		m.effects.Accepted = append(m.effects.Accepted, AcceptedSession{r.asLockHolder(), s.name, m.momentOf(s.until), r.sessionToken()})
	}
}

// lockSession moves the end of a session's lock, or with zero removes it.
func (m *Machine) lockSession(e *entity, s *session, until message.Time) {
	m.removeTimer(e, timer{kind: sessionLockTimer, due: s.until, id: uint64(s.id)})
	if s.until = until; until != 0 {
		m.addTimer(e, timer{kind: sessionLockTimer, due: until, id: uint64(s.id)})
	}
}

// releaseSession frees the session of a receiver that has no locks left, or passes it to its successor.
func (m *Machine) releaseSession(r *receiver) {
	e := r.queue.entity
	s := m.editSession(e, r.session)
	switch successor := e.receivers.get(r.takeover.successor); {
	case s.holder != r.handle:
		// It has left before its takeover was complete.
	case successor != nil:
		// Even one that is closing: it has locks to give back before anyone else may have the session.
		m.setHolder(s, successor)
	default:
		s.holder = 0
		m.lockSession(e, s, 0)
	}
}

func (m *Machine) endSessionLock(e *entity, id sessionID) {
	s := m.editSession(e, id)
	if !m.lapsed(s.until) {
		m.lockSession(e, s, m.graceUntil)
		return
	}
	e.totals.Count[model.ExpireLock]++
	holder := e.receivers.get(s.holder)
	m.stopReceiver(holder, model.ErrSessionLockLost)
	m.carryOut(closingOf(holder))
}

func (m *Machine) sessionHolder(from *lease, id ReceiverID) (*receiver, *model.Error) {
	r := from.receiver(id)
	if r == nil || r.session == 0 {
		return nil, model.ErrSessionLockLost
	}
	if s := m.session(r.queue.entity, r.session); s.holder != r.handle || m.lapsed(s.until) {
		return nil, model.ErrSessionLockLost
	}
	return r, nil
}

// RenewSession extends the lock of the receiver's session. Result.Value is the message.Time at which it ends.
type RenewSession struct{ Receiver ReceiverID }

func (renew *RenewSession) code(c *codec.Coder) { codec.Uint(c, &renew.Receiver) }

func (renew *RenewSession) apply(m *Machine, from *lease) Result {
	r, err := m.sessionHolder(from, renew.Receiver)
	if err != nil {
		return refuse(err)
	}
	e := r.queue.entity
	until := m.steadyAfter(e.settings.LockDuration)
	m.lockSession(e, m.editSession(e, r.session), until)
	return Result{Value: m.momentOf(until)}
}
