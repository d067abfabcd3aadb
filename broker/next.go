package broker

import (
	"errors"
	"slices"
	"time"

	"raftbus/fsm"
)

const (
	// Receive-and-delete removes messages ahead of those that it hands over, so that it need not wait for a
	// commit after each. A receiver may always be leastAheadBytes ahead, and more while the node has room.
	leastAheadBytes, mostAheadBytes = 32 << 10, 4 << 20
	// readAheadBytes is how much of its grants a receiver has fetched from the disk in one go.
	readAheadBytes = 256 << 10
	// pinRetry is how often receive-and-delete looks for room to pin a body.
	pinRetry = 100 * time.Millisecond
)

type deletion struct {
	delivery  Delivery
	committed bool
}

// cost is the memory that the deletion takes, and the disk space that it pins.
func (d *deletion) cost() int64 {
	return int64(d.delivery.propertyBytes + d.delivery.BodyLen() + messageOverhead)
}

// Next fills in a message that the caller must send at once, and uses one credit. The caller must Close
// its Stream. It reports false if there is none until OnReady, and never waits for the disk.
// With Deleting, the token is only a name for the delivery.
func (r *Receiver) Next(into *Delivery) bool {
	if r.endIfRevoked() != nil {
		return false
	}
	r.mu.Lock()
	found, failure := r.next(into)
	if found {
		r.credit--
	}
	if r.used >= r.fetchedUntil {
		r.turn.end()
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
	for len(r.grants) > 0 && r.mayDelete() {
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
	r.countAhead(-r.deleted[0].cost())
	*into = r.deleted[0].delivery
	into.LockedUntil = 0
	r.deleted[0], r.deleted = nil, r.deleted[1:]
	return true, nil
}

func (r *Receiver) mayDelete() bool {
	b := r.client.broker
	if !r.drainUntil.IsZero() && time.Until(r.drainUntil) < 2*time.Duration(r.commitTime.Load()) {
		// The drain might be answered before this message could go out.
		return false
	}
	return r.aheadBytes < leastAheadBytes || r.aheadBytes < mostAheadBytes && b.aheadBytes.Load() < b.memory.Outgoing/4
}

func (r *Receiver) countAhead(bytes int64) {
	r.aheadBytes += bytes
	r.client.broker.aheadBytes.Add(bytes)
}

// takeGrant reads the first grant whose lock still stands, and drops those before it.
func (r *Receiver) takeGrant(into *Delivery) (bool, *Error) {
	for r.wanted() > 0 && len(r.grants) > 0 {
		grant := &r.grants[0]
		stands := grant.Token != r.gone && r.lockStands(grant)
		if stands {
			if ready, err := r.readFirst(into); err != nil {
				return false, AsError(err)
			} else if !ready {
				break
			}
		} else if r.session != nil {
			// To skip one message would break the session's order.
			return false, fsm.ErrSessionLockLost
		}
		r.grants = r.grants[1:]
		r.used++
		if stands {
			return true, nil
		}
	}
	return false, nil
}

// readFirst has OnReady called later if it reports false.
func (r *Receiver) readFirst(into *Delivery) (ready bool, err error) {
	b := r.client.broker
	s, found := storedInMemory(b.bodies, &r.grants[0])
	if !found {
		r.readAhead()
		return false, nil
	}
	if err := s.decode(b.bodies, &r.grants[0], maxInlineBytes, into); err != nil {
		return false, err
	}
	if into.Stream != nil {
		into.Stream.client = r.client
	}
	if !r.options.Deleting {
		return true, nil
	}
	// The message is about to be removed, so all of it must be in the delivery or pinned.
	into.unshare()
	if into.Stream != nil && !into.Stream.pinWith(newPace(), (*reservation).tryTake) {
		if !r.paused {
			r.paused = true
			time.AfterFunc(pinRetry, r.resume)
		}
		return false, nil
	}
	return true, nil
}

func (r *Receiver) resume() {
	r.mu.Lock()
	r.paused = false
	r.mu.Unlock()
	r.options.OnReady()
}

// readAhead brings the first grants into the store's memory, where they cost nothing if the client stalls.
func (r *Receiver) readAhead() {
	if r.paused {
		return
	}
	count := 0
	for bytes := 0; count < len(r.grants) && bytes < readAheadBytes; count++ {
		bytes += int(r.grants[count].Size) + messageOverhead
		if r.grants[count].Patch != 0 {
			// Its size is unknown, and nearly always less.
			bytes += fsm.MaxPropertyBytes
		}
	}
	grants := slices.Clone(r.grants[:count])
	r.turn.end()
	r.paused, r.fetchedUntil = true, r.used+uint64(count)
	r.turn = r.client.turns.start(func() { r.fetch(grants) }, r.resume)
}

func (r *Receiver) fetch(grants []fsm.Envelope) {
	// From a slow disk each message goes out as it comes, and from a quick one many share a write.
	const gatherTime = 2 * time.Millisecond
	woken := time.Now()
	for i := range grants {
		if _, err := readStored(r.client.broker.bodies.FetchPart, &grants[i]); errors.Is(err, errGone) {
			r.mu.Lock()
			r.gone = grants[i].Token
			r.mu.Unlock()
			return
		} else if err != nil {
			r.terminate(AsError(err))
			return
		}
		if time.Since(woken) > gatherTime {
			woken = time.Now()
			r.options.OnReady()
		}
	}
}

// lockStands also asks the clock, since a node that is cut off never hears of an expiry.
func (r *Receiver) lockStands(envelope *fsm.Envelope) bool {
	b := r.client.broker
	until, stands := b.state.lockedUntil(r.queue, envelope.Token)
	if r.session != nil {
		envelope.LockedUntil = max(envelope.LockedUntil, until)
	}
	return stands && b.Now() < until
}

func (r *Receiver) delete(d *deletion) {
	r.deleted = append(r.deleted, d)
	r.countAhead(d.cost())
	command := &fsm.Settle{Queue: r.queue, Token: d.delivery.Token, Disposition: fsm.Complete}
	r.stream.Submit(command, r.client.broker.submitter.reply(func(_ any, err error) {
		r.mu.Lock()
		d.committed = err == nil
		if err != nil && r.closed == nil {
			r.deleted = slices.DeleteFunc(r.deleted, func(other *deletion) bool { return other == d })
			r.discard(d)
			r.ask()
		}
		open := r.closed == nil
		r.mu.Unlock()
		if open {
			r.options.OnReady()
		}
	}))
}

// discard gives back what a deletion has taken, if it will never be handed over.
func (r *Receiver) discard(d *deletion) {
	r.countAhead(-d.cost())
	d.delivery.Stream.Close()
}
