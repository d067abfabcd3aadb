package broker

import (
	"raftbus/fsm"
)

// observer passes the effects of each entry to the links that they concern.
type observer struct{ *Broker }

// Applied implements Observer.
func (b observer) Applied(s Stream, effects *fsm.Effects) {
	epoch := s.Epoch()
	for _, accepted := range effects.Accepted {
		if r := b.registry.receiverOf(s, accepted.Receiver); r != nil && accepted.Epoch == epoch {
			r.session.accept(accepted)
		}
	}
	b.passGrants(s, effects.Grants)
	for _, closed := range effects.Closed {
		if r := b.registry.receiverOf(s, closed.Receiver); r != nil && closed.Epoch == epoch {
			r.flow.releaseGrants()
			r.terminate(closed.Err)
		}
	}
	b.scanners.applied(s, effects)
	b.probes.finish(b.state)
	b.browsing.changed()
	b.wholeViews.retry()
	// Until the stream has registered, this is a replay of what was logged before.
	for i := 0; epoch != 0 && i < len(effects.IdleDeletions); i++ {
		deleted := effects.IdleDeletions[i]
		b.log.Warn("audit", "action", "auto-delete", "target", deleted.Path.String(), "messages", deleted.Messages, "reason", "it was idle for its AutoDeleteOnIdle")
	}
	b.reviewer.note(effects.Changed, effects.AccessChanged)
}

// passGrants wakes each receiver once, when it has all its grants, so that they go out in one write.
func (b observer) passGrants(s Stream, grants []fsm.Grant) {
	var woken []*Receiver
	var r *Receiver
	for i, epoch := 0, s.Epoch(); i < len(grants); i++ {
		grant := &grants[i]
		if grant.Epoch != epoch {
			continue
		}
		if r == nil || r.id != grant.Receiver {
			r = b.registry.receiverOf(s, grant.Receiver)
		}
		if r != nil && r.flow.granted(grant) {
			woken = append(woken, r)
		}
	}
	for _, r := range woken {
		r.options.OnReady()
	}
}

// StreamEnded implements Observer.
func (b observer) StreamEnded(s Stream) {
	for _, r := range b.registry.allReceivers() {
		if r.stream == s {
			r.terminate(errStreamEnded)
		}
	}
	// A snapshot install skips effects, so whatever they would have said is read from the state.
	b.reviewer.note(nil, true)
	b.scanners.forgetIDs()
	b.browsing.changed()
	b.wholeViews.retry()
}
