package broker

import (
	"errors"
	"slices"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// deleteAheadBytes bounds what receive-and-delete has taken from the queue and not yet handed over.
const deleteAheadBytes = 4 << 20

// largeRead reads the first grant's message aside, so that the connection's other links go on.
type largeRead struct {
	delivery Delivery
	err      error
	done     bool
}

type deletion struct {
	delivery  Delivery
	committed bool
}

// Next fills in a message that the caller must send at once, and uses one credit. It reports
// false if there is none until OnReady. With Deleting, the token is only a name for the delivery.
func (r *Receiver) Next(into *Delivery) bool {
	if r.checkAccess() != nil {
		return false
	}
	r.mu.Lock()
	found, failure := r.next(into)
	if found {
		r.credit--
	}
	r.ask()
	r.mu.Unlock()
	if failure != nil {
		// The caller may hold locks that OnClosed needs.
		go r.terminate(failure)
	}
	return found
}

func (r *Receiver) next(into *Delivery) (bool, *Error) {
	if !r.options.Deleting {
		return r.takeGrant(into)
	}
	for r.deletedBytes < deleteAheadBytes && len(r.grants) > 0 {
		d := new(deletion)
		if found, failure := r.takeGrant(&d.delivery); failure != nil {
			return false, failure
		} else if !found {
			break
		}
		r.delete(d)
	}
	if r.credit == 0 || len(r.deleted) == 0 || !r.deleted[0].committed {
		return false, nil
	}
	*into = r.deleted[0].delivery
	into.LockedUntil = 0
	r.deletedBytes -= int(into.Size)
	r.deleted[0], r.deleted = nil, r.deleted[1:]
	return true, nil
}

// takeGrant reads the first grant whose lock still stands, and drops those before it.
func (r *Receiver) takeGrant(into *Delivery) (bool, *Error) {
	for r.wanted() > 0 && len(r.grants) > 0 {
		done, err := r.readFirst(into)
		if !done {
			break
		}
		if err != nil && !errors.Is(err, errGone) {
			return false, AsError(err)
		}
		stands := err == nil && r.lockStands(&into.Envelope)
		if !stands && r.session != nil {
			// To skip one message would break the session's order.
			return false, fsm.ErrSessionLockLost
		}
		r.grants, r.large = r.grants[1:], nil
		if r.used++; stands {
			return true, nil
		}
	}
	return false, nil
}

func (r *Receiver) readFirst(into *Delivery) (done bool, err error) {
	b := r.client.broker
	if r.grants[0].Size <= fsm.PartSize {
		return true, b.load(&r.grants[0], true, into)
	}
	if r.large == nil {
		read, envelope := new(largeRead), r.grants[0]
		r.large = read
		go func() {
			read.err = b.load(&envelope, true, &read.delivery)
			r.mu.Lock()
			read.done = true
			r.mu.Unlock()
			r.options.OnReady()
		}()
	}
	if !r.large.done {
		return false, nil
	}
	*into = r.large.delivery
	return true, r.large.err
}

// lockStands also asks the clock, since a node that is cut off never hears of an expiry.
func (r *Receiver) lockStands(envelope *fsm.Envelope) (stands bool) {
	c := r.client.broker.cluster
	var until message.Time
	c.View(func(m *fsm.Machine) { until, stands = m.LockedUntil(r.queue, envelope.Token) })
	if r.session != nil {
		envelope.LockedUntil = max(envelope.LockedUntil, until)
	}
	return stands && c.Now() < until
}

func (r *Receiver) delete(d *deletion) {
	r.deleted = append(r.deleted, d)
	r.deletedBytes += int(d.delivery.Size)
	command := &fsm.Settle{Queue: r.queue, Token: d.delivery.Token, Disposition: fsm.Complete}
	r.stream.Submit(command, r.client.broker.reply(func(_ any, err error) {
		r.mu.Lock()
		if d.committed = err == nil; err != nil && r.closed == nil {
			r.deleted = slices.DeleteFunc(r.deleted, func(other *deletion) bool { return other == d })
			r.deletedBytes -= int(d.delivery.Size)
			r.ask()
		}
		open := r.closed == nil
		r.mu.Unlock()
		if open {
			r.options.OnReady()
		}
	}))
}
