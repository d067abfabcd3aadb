package fsm

import (
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// lock locks a record that was taken from q. A message in a session is covered by the session's lock.
func (m *Machine) lock(q *queue, sequence int64, unready unreadyRecord) model.Envelope {
	unready.waitState, unready.lock = waitLocked, m.nextLock()
	if unready.session == 0 {
		unready.until = m.steadyAfter(q.entity.settings.LockDuration)
	}
	m.putLocked(q, sequence, unready)
	q.entity.totals.Count[model.Deliver]++
	envelope := unready.envelope(sequence)
	envelope.Token, envelope.LockedUntil = newLockToken(unready.lock, sequence), m.momentOf(m.lockedUntil(q, &unready))
	return envelope
}

func (m *Machine) putLocked(q *queue, sequence int64, unready unreadyRecord) {
	m.putUnready(q, sequence, unready)
	if q.entity.receivers.get(unready.grant.Run) != nil {
		m.grants.Set(unready.grant, sequence)
	}
}

// lockedUntil is in steady time.
func (m *Machine) lockedUntil(q *queue, unready *unreadyRecord) message.Time {
	if unready.session != 0 {
		return m.session(q.entity, unready.session).until
	}
	return unready.until
}

// lapsed reports whether a lock that ran to until is over. An election expires nothing.
func (m *Machine) lapsed(until message.Time) bool { return m.steadyNow() >= max(until, m.graceUntil) }

func (m *Machine) findLock(q *queue, token model.LockToken) (unreadyRecord, *model.Error) {
	unready, found := m.unready.Get(q.key(token.Sequence()))
	if found && unready.waitState == waitLocked && token == newLockToken(unready.lock, token.Sequence()) &&
		(!m.lapsed(m.lockedUntil(q, &unready)) || q.keepsLock(&unready)) {
		return unready, nil
	}
	if q.hasSessions() {
		return unready, model.ErrSessionLockLost
	}
	return unready, model.ErrMessageLockLost
}

// LockedUntil says when a lock ends, if it still stands.
func (m *Machine) LockedUntil(id QueueID, token model.LockToken) (message.Time, bool) {
	q, err := m.liveQueue(id)
	if err != nil {
		return 0, false
	}
	unready, err := m.findLock(q, token)
	if err != nil {
		return 0, false
	}
	return m.momentOf(max(m.lockedUntil(q, &unready), m.graceUntil)), true
}

// IsLastDelivery reports whether a locked message would be dead-lettered if it were abandoned.
func (m *Machine) IsLastDelivery(id QueueID, token model.LockToken) bool {
	q, err := m.liveQueue(id)
	if err != nil || q.sub != model.Main {
		return false
	}
	unready, err := m.findLock(q, token)
	return err == nil && unready.deliveries+1 >= uint32(q.entity.settings.MaxDeliveryCount)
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

// endWait ends a lock or a retry wait whose time has come.
func (m *Machine) endWait(q *queue, sequence int64) {
	unready := m.takeUnready(q, sequence)
	switch {
	case unready.waitState == waitRetry:
		m.giveBack(q, sequence, unready.record)
	case q.keepsLock(&unready):
		unready.until = m.steadyAfter(q.entity.settings.LockDuration)
		m.putLocked(q, sequence, unready)
	case !m.lapsed(unready.until):
		unready.until = m.graceUntil
		m.putLocked(q, sequence, unready)
	case unready.unseen || m.lease(unready.epoch) == nil:
		// The node died or stalled, which is no fault of the message.
		m.giveBack(q, sequence, unready.record)
	default:
		q.entity.totals.Count[model.ExpireLock]++
		m.failDelivery(q, sequence, unready.record, policyWait)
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
	until := m.steadyAfter(q.entity.settings.LockDuration)
	for _, token := range renew.Tokens {
		unready := m.takeUnready(q, token.Sequence())
		unready.until = until
		m.putLocked(q, token.Sequence(), unready)
	}
	return Result{Value: m.momentOf(until)}
}
