package fsm

import (
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// lock holds a record that was taken from q. A message in a session is covered by the session's lock.
func (m *Machine) lock(q *queue, sequence int64, held heldRecord) model.Envelope {
	held.hold, held.lock = holdLocked, m.nextLock()
	if held.session == 0 {
		held.until = m.now.Add(q.entity.settings.LockDuration)
	}
	m.putLocked(q, sequence, held)
	q.entity.totals.Count[model.Deliver]++
	envelope := held.envelope(sequence)
	envelope.Token, envelope.LockedUntil = newLockToken(held.lock, sequence), m.lockedUntil(q, &held)
	return envelope
}

func (m *Machine) putLocked(q *queue, sequence int64, held heldRecord) {
	m.putHeld(q, sequence, held)
	if q.entity.receivers.get(held.grant.Run) != nil {
		m.grants.Set(held.grant, sequence)
	}
}

func (m *Machine) lockedUntil(q *queue, held *heldRecord) message.Time {
	if held.session != 0 {
		return m.session(q.entity, held.session).until
	}
	return held.until
}

// lapsed reports whether a lock that ran to until is over. An election expires nothing.
func (m *Machine) lapsed(until message.Time) bool { return m.now >= max(until, m.graceUntil) }

func (m *Machine) findLock(q *queue, token model.LockToken) (heldRecord, *model.Error) {
	held, found := m.held.Get(q.key(token.Sequence()))
	if found && held.hold == holdLocked && token == newLockToken(held.lock, token.Sequence()) && !m.lapsed(m.lockedUntil(q, &held)) {
		return held, nil
	}
	if q.hasSessions() {
		return held, model.ErrSessionLockLost
	}
	return held, model.ErrMessageLockLost
}

// LockedUntil says when a lock ends, if it still stands.
func (m *Machine) LockedUntil(id QueueID, token model.LockToken) (message.Time, bool) {
	q, err := m.liveQueue(id)
	if err != nil {
		return 0, false
	}
	held, err := m.findLock(q, token)
	if err != nil {
		return 0, false
	}
	return max(m.lockedUntil(q, &held), m.graceUntil), true
}

// ReceiverLocks counts the messages that are locked for a receiver.
func (m *Machine) ReceiverLocks(epoch Epoch, id ReceiverID) (count int) {
	if r := m.lease(epoch).receiver(id); r != nil {
		for row := range m.grants.From(table.Key{Run: r.handle}) {
			if row.Key.Run != r.handle {
				break
			}
			count++
		}
	}
	return count
}

// endHold ends a lock or a retry wait whose time has come.
func (m *Machine) endHold(q *queue, sequence int64) {
	held := m.takeHeld(q, sequence)
	switch {
	case held.hold == holdRetry:
		m.giveBack(q, sequence, held.record)
	case !m.lapsed(held.until):
		held.until = m.graceUntil
		m.putLocked(q, sequence, held)
	case held.unseen || m.lease(held.epoch) == nil:
		// The node died or stalled, which is no fault of the message.
		m.giveBack(q, sequence, held.record)
	default:
		q.entity.totals.Count[model.ExpireLock]++
		m.failDelivery(q, sequence, held.record, policyWait)
	}
}

// RenewLocks extends message locks to a full lock duration from now, all or none.
// Result.Value is the message.Time at which they end.
type RenewLocks struct {
	Queue  QueueID
	Tokens []model.LockToken
}

func (renew *RenewLocks) code(c *codec.Coder) {
	renew.Queue.code(c)
	codec.List(c, &renew.Tokens, codeLockToken)
}

func (renew *RenewLocks) apply(m *Machine, _ *lease) Result {
	q, err := m.liveQueue(renew.Queue)
	if err != nil {
		return refuse(err)
	}
	if q.hasSessions() {
		return refuse(model.Errorf(model.NotAllowed, "A message in a session has no lock of its own. Renew the session lock instead."))
	}
	if slices.ContainsFunc(renew.Tokens, func(token model.LockToken) bool { _, err = m.findLock(q, token); return err != nil }) {
		return refuse(err)
	}
	until := m.now.Add(q.entity.settings.LockDuration)
	for _, token := range renew.Tokens {
		held := m.takeHeld(q, token.Sequence())
		held.until = until
		m.putLocked(q, token.Sequence(), held)
	}
	return Result{Value: until}
}
