package broker

import (
	"context"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// NamedLink is the receiving link on whose behalf a request says that it is made.
type NamedLink struct {
	// Named is false if the request names none. Receiver is nil unless the link is open and holds a session.
	Named    bool
	Receiver *Receiver
}

// Excludes reports whether the request is for another link than the holder's, and so for one that a takeover may have replaced.
func (l NamedLink) Excludes(holder *Receiver) bool {
	return l.Named && l.Receiver != holder && holder.options.NonExclusive
}

// ClaimLocks refuses settlements by token of a session's messages that come from anyone but the session's holder, and
// binds the others to that holder. In a non-exclusive session a request that names no link needs only the token.
func (s Source) ClaimLocks(ctx context.Context, link NamedLink, settlements []Settlement) error {
	info, missing := s.client.broker.state.lookup(s.path)
	if missing == nil && (!info.Settings.RequiresSession || s.path.Sub != model.Main) {
		return nil
	}
	// The holder's own node knows its locks, so only a refusal needs the barrier.
	if missing == nil && s.claimLocks(fsm.QueueID{Entity: info.ID}, link, settlements) {
		return nil
	}
	info, err := s.client.lookupAfterBarrier(ctx, s.path, model.ListenRight)
	if err == nil && info.Settings.RequiresSession && s.path.Sub == model.Main && !s.claimLocks(fsm.QueueID{Entity: info.ID}, link, settlements) {
		return model.ErrSessionLockLost
	}
	return err
}

func (s Source) claimLocks(queue fsm.QueueID, link NamedLink, settlements []Settlement) (allowed bool) {
	b := s.client.broker
	stream := b.group.Stream()
	for i := range settlements {
		holder, stands := b.state.holderOfLock(queue, settlements[i].Token)
		if stands && holder.Handle != 0 && !link.Named {
			continue
		}
		r := b.registry.receiverOf(stream, holder.Receiver)
		if !stands || holder.Epoch != stream.Epoch() || r == nil || r.client != s.client || link.Excludes(r) {
			return false
		}
		settlements[i].holder = holder.Handle
	}
	return true
}
