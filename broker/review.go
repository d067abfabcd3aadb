package broker

import (
	"context"
	"sync"
	"sync/atomic"

	"raftbus/broker/auth"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// reviewer closes the links that a change of keys or entities has outdated. A node can have very many
// links, so it visits them on a goroutine of its own and the log does not wait.
//
// Safety does not depend on how soon that visit comes: a link that is used after a change checks itself first.
type reviewer struct {
	registry *registry
	verifier *auth.Verifier
	// changes counts the entries that may have outdated a link.
	changes atomic.Uint64

	mu      sync.Mutex
	running bool
	// everyLink and entities say what the next visit covers: all links, or the senders of some entities.
	everyLink bool
	entities  map[model.EntityID]struct{}
}

// reviewMark is how many changes a link has been checked against.
type reviewMark struct{ atomic.Uint64 }

// change runs a management command. The log answers a command before it tells the reviewer
// of it, and a client that has heard of a revocation must not get a send through in between.
func (b *Broker) change(ctx context.Context, command fsm.Command) (any, error) {
	value, err := b.submitter.do(ctx, command)
	switch command.(type) {
	case *fsm.UpdateEntity, *fsm.DeleteEntity, *fsm.SetAccessRules, *fsm.ChangeAccess:
		b.reviewer.countChange()
	}
	return value, err
}

// countChange has every link check itself and its quotas before its next use.
func (r *reviewer) countChange() {
	r.changes.Add(1)
	r.verifier.NoteChange()
}

// note is told which entities have changed, and whether any link at all may be outdated. It does not wait.
func (r *reviewer) note(entities []model.EntityID, everyLink bool) {
	if len(entities) == 0 && !everyLink {
		return
	}
	r.countChange()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entities == nil {
		r.entities = map[model.EntityID]struct{}{}
	}
	for _, id := range entities {
		r.entities[id] = struct{}{}
	}
	r.everyLink = r.everyLink || everyLink
	if !r.running {
		r.running = true
		go r.run()
	}
}

func (r *reviewer) run() {
	for {
		r.mu.Lock()
		entities, everyLink := r.entities, r.everyLink
		r.entities, r.everyLink = nil, false
		r.running = entities != nil
		r.mu.Unlock()
		switch {
		case entities == nil:
			return
		case everyLink:
			for _, client := range r.registry.allClients() {
				client.links.review()
			}
		default:
			for id := range entities {
				for _, s := range r.registry.sendersOf(id) {
					review(s)
				}
			}
		}
	}
}

// review closes a link if it must end.
func review(l link) {
	if reason := l.reasonToEnd(); reason != nil {
		l.terminate(reason)
	}
}

// reasonBeforeUse is reasonToEnd for a link that is about to be used. It costs next to nothing unless something has changed.
func (r *reviewer) reasonBeforeUse(l link, mark *reviewMark) *Error {
	changes := r.changes.Load()
	if mark.Load() == changes {
		return nil
	}
	reason := l.reasonToEnd()
	if reason == nil {
		mark.Store(changes)
	}
	return reason
}

// revoked words the loss of a link's right. It is nil if refusal is.
func revoked(refusal error) *Error {
	if refusal == nil {
		return nil
	}
	return model.Errorf(Unauthorized, "%s The link's token has expired, or its key or role was revoked.", refusal)
}

// reasonToEnd also ends a sender whose entity has changed. Its client attaches again, and
// then finds the new limit, the new entity of that name, or that there is none.
func (s *Sender) reasonToEnd() *Error {
	if s.outdated() {
		return s.errOutdated()
	}
	return revoked(s.checkRightsLocally())
}

// reasonToEnd runs after each change, so it also keeps the archive's note current.
func (r *Receiver) reasonToEnd() *Error {
	r.refreshArchiveNote()
	return revoked(r.checkRightsLocally())
}

// endIfRevoked must be called without r.mu. It ends a receiver whose right is gone.
func (r *Receiver) endIfRevoked() *Error {
	reason := r.client.broker.reviewer.reasonBeforeUse(r, &r.reviewed)
	if reason != nil {
		// The caller may have locks that OnClosed needs.
		go r.terminate(reason)
	}
	return reason
}
