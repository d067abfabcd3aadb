package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// A receiver that holds its session non-exclusively gets a token, with which another can take the session over:
//
//  1. The successor's Attach stops the holder, which keeps the session for now.
//  2. The holder's node answers with a Detach, which says how many grants really went to the client. The others go back.
//  3. As the holder closes, its remaining locks pass to the successor, and after the last of them the session.
//
// Only then does the successor's client hear of it, so a session never has two holders. If no Detach comes, because the
// node has died, nobody knows what the client got. All its messages then go back, and the successor gets them in order.

var errTakenOver = &model.Error{Code: model.SessionLockLost, Text: "The session lock was lost: another receiver has taken the session over with its lock token."}

// takeoverFacts is zero for any receiver but one that asked for a non-exclusive session.
type takeoverFacts struct {
	nonExclusive bool
	// sessionLock is the number in the session's token.
	sessionLock uint64
	// successor is the handle of the receiver that is taking over, and detached is set once this one's Detach has come.
	successor uint64
	detached  bool
}

func codeTakeover(c *codec.Coder, t *takeoverFacts) {
	codec.Bool(c, &t.nonExclusive)
	codeUints(c, &t.sessionLock, &t.successor)
	codec.Bool(c, &t.detached)
}

// sessionToken is zero for a session that is held exclusively.
func (r *receiver) sessionToken() model.LockToken {
	if !r.takeover.nonExclusive {
		return model.LockToken{}
	}
	return newLockToken(r.takeover.sessionLock, int64(r.session))
}

// checkNamedSession lets an Attach have a free session without a token, or a held one with its holder's.
func (a *Attach) checkNamedSession(m *Machine, e *entity) *model.Error {
	var holder *receiver
	s := m.sessionNamed(e, a.SessionID)
	if s != nil {
		holder = e.receivers.get(s.holder)
	}
	switch hasToken := a.Token != (model.LockToken{}); {
	case !hasToken && holder == nil:
		return nil
	case !hasToken:
		return model.Errorf(model.SessionCannotBeLocked, "The requested session '%s' cannot be accepted. It may be locked by another receiver.", a.SessionID)
	case !a.NonExclusive || holder == nil || holder.stopped || m.lapsed(s.until) || a.Token != holder.sessionToken():
		return model.Errorf(model.SessionCannotBeLocked, "The requested session '%s' cannot be accepted. No receiver holds it non-exclusively under this lock token.", a.SessionID)
	default:
		return nil
	}
}

// takeSession gives a receiver a session that checkNamedSession allows it: at once, or when its holder has closed.
func (m *Machine) takeSession(r *receiver, s *session) {
	e := r.queue.entity
	holder := e.receivers.get(s.holder)
	if holder == nil {
		m.acceptSession(r, s)
		return
	}
	r.session, r.takeover.sessionLock, holder.takeover.successor = s.id, holder.takeover.sessionLock, r.handle
	m.stopReceiver(holder, errTakenOver)
	// The old lock might run out before the Detach can come.
	m.lockSession(e, s, m.steadyAfter(e.settings.LockDuration))
}

// detachable is lease.receiver that also finds a receiver whose Detach a takeover is waiting for.
func (l *lease) detachable(id ReceiverID) *receiver {
	if r := l.receiver(id); r != nil || l == nil {
		return r
	}
	if r := l.receivers.get(id); r != nil && r.awaitsDetach() && !r.queue.entity.deleted {
		return r
	}
	return nil
}

func (r *receiver) awaitsDetach() bool { return r.takeover.successor != 0 && !r.takeover.detached }

// passLock hands a lock of a closing receiver to its successor, and reports false if it must go back instead.
func (m *Machine) passLock(r *receiver, grant table.Row[int64]) (passed bool) {
	if !r.takeover.detached || r.deleting {
		return false
	}
	successor := r.queue.entity.receivers.get(r.takeover.successor)
	if successor == nil {
		return false
	}
	unready := m.takeUnready(r.queue, grant.Value)
	unready.grant, unready.epoch = unaskedGrant(successor.handle, grant.Value), successor.epoch
	m.putLocked(r.queue, grant.Value, unready)
	return true
}

// LockHolder is the receiver that holds a session, and the locks on its messages.
type LockHolder struct {
	Epoch    Epoch
	Receiver ReceiverID
	// Handle is for Settle.Holder. It is zero if the session is held exclusively, since its locks then never change hands.
	Handle uint64
}

func (r *receiver) asLockHolder() LockHolder {
	holder := LockHolder{Epoch: r.epoch, Receiver: r.id}
	if r.takeover.nonExclusive {
		holder.Handle = r.handle
	}
	return holder
}

// HolderOfLock reports false unless the lock stands, and is on a message in a session.
func (m *Machine) HolderOfLock(id QueueID, token model.LockToken) (LockHolder, bool) {
	q, err := m.liveQueue(id)
	if err != nil || !q.hasSessions() {
		return LockHolder{}, false
	}
	unready, err := m.findLock(q, token)
	if err != nil {
		return LockHolder{}, false
	}
	return q.entity.receivers.get(unready.grant.Run).asLockHolder(), true
}
