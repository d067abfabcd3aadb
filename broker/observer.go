package broker

import (
	"context"
	"maps"
	"slices"

	"raftbus/cluster"
	"raftbus/fsm"
)

// observer passes the effects of each entry to the links that they concern.
type observer struct{ *Broker }

func (b *Broker) receiverOf(s *cluster.Stream, id fsm.ReceiverID) *Receiver {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.receivers[id]; r != nil && r.stream == s {
		return r
	}
	return nil
}

// Applied implements cluster.Observer.
func (b observer) Applied(s *cluster.Stream, effects *fsm.Effects) {
	epoch := s.Epoch()
	for _, accepted := range effects.Accepted {
		if r := b.receiverOf(s, accepted.Receiver); r != nil && accepted.Epoch == epoch {
			r.accepted(accepted)
		}
	}
	b.passGrants(s, effects.Grants)
	for _, closed := range effects.Closed {
		if r := b.receiverOf(s, closed.Receiver); r != nil && closed.Epoch == epoch {
			r.closedByMachine(closed.Err)
		}
	}
	b.finishProbes()
	b.wholeViews.retry()
	// Until the stream has registered, this is a replay of what was logged before.
	for i := 0; epoch != 0 && i < len(effects.IdleDeletions); i++ {
		deleted := effects.IdleDeletions[i]
		b.log.Warn("audit", "action", "auto-delete", "target", deleted.Path.String(), "messages", deleted.Messages, "reason", "it was idle for its AutoDeleteOnIdle")
	}
	b.reviewer.note(effects.Changed, effects.AccessChanged)
}

// passGrants wakes each receiver once, when it has all its grants, so that they go out in one write.
func (b *Broker) passGrants(s *cluster.Stream, grants []fsm.Grant) {
	var woken []*Receiver
	var r *Receiver
	for i, epoch := 0, s.Epoch(); i < len(grants); i++ {
		grant := &grants[i]
		if grant.Epoch != epoch {
			continue
		}
		if r == nil || r.id != grant.Receiver {
			r = b.receiverOf(s, grant.Receiver)
		}
		if r != nil && r.granted(grant) {
			woken = append(woken, r)
		}
	}
	for _, r := range woken {
		r.options.OnReady()
	}
}

// StreamEnded implements cluster.Observer.
func (b observer) StreamEnded(s *cluster.Stream) {
	for _, r := range b.allReceivers() {
		if r.stream == s {
			r.terminate(errStreamEnded)
		}
	}
	// A snapshot install skips effects, so whatever they would have said is read from the state.
	b.reviewer.note(nil, true)
	b.wholeViews.retry()
}

func (b *Broker) allReceivers() []*Receiver {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.receivers))
}

func (b *Broker) allClients() []*Client {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.clients))
}

// Drain stops new deliveries on this node until Resume. It returns when clients have settled
// what they hold and no command is pending, or when ctx ends. Links stay open, and sends go on.
func (b *Broker) Drain(ctx context.Context) {
	b.draining.Store(true)
	for _, r := range b.allReceivers() {
		r.stopDelivering()
	}
	for slices.ContainsFunc(b.allReceivers(), (*Receiver).busy) && pause(ctx) {
	}
	b.Flush(ctx)
}

// Resume lets the receivers that attach from now on have deliveries again.
func (b *Broker) Resume() { b.draining.Store(false) }

// Flush waits until no client's command is pending, or ctx ends. Call it once the links are closed, so that their sessions are free.
func (b *Broker) Flush(ctx context.Context) {
	b.failedSignIns.flush()
	// Without a quorum there is nothing more to wait for. With one, a barrier can overtake a command that takes many steps.
	for b.pending.Load() > 0 && b.barrier(ctx) == nil && b.cluster.Stream().Unfinished() && pause(ctx) {
	}
}
