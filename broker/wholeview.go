package broker

import (
	"context"
	"sync"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// wholeViews lets reads see all of a send or none of it. A large send is placed over many
// entries, so a read that meets one waits for the entry that finishes it, and runs right after that.
type wholeViews struct {
	replica Replica

	mu      sync.Mutex
	waiting map[*wholeView]struct{}
}

type wholeView struct {
	entity model.EntityID
	read   func(*fsm.Machine)
	done   chan struct{}
}

// view runs read on a state in which no send to the entity, or to its topic, is half placed.
func (w *wholeViews) view(ctx context.Context, entity model.EntityID, read func(*fsm.Machine)) error {
	v := &wholeView{entity, read, make(chan struct{})}
	if w.try(v) {
		return nil
	}
	w.mu.Lock()
	w.waiting[v] = struct{}{}
	w.mu.Unlock()
	// The last entry may have come before this view was listed.
	w.retry()
	select {
	case <-v.done:
		return nil
	case <-ctx.Done():
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiting, v)
		return errTimedOut
	}
}

func (w *wholeViews) try(v *wholeView) (done bool) {
	w.replica.View(func(m *fsm.Machine) {
		if done = !m.Placing(v.entity); done {
			v.read(m)
		}
	})
	return done
}

// retry runs after every entry.
func (w *wholeViews) retry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for v := range w.waiting {
		if w.try(v) {
			delete(w.waiting, v)
			close(v.done)
		}
	}
}

// lookupWhole is lookupAfterBarrier for a caller that goes on to show the entity's messages or counts.
func (c *Client) lookupWhole(ctx context.Context, path model.Path, rights model.Rights) (model.EntityInfo, error) {
	info, err := c.lookupAfterBarrier(ctx, path, rights)
	if err != nil {
		return info, err
	}
	var missing *Error
	if err := c.broker.wholeViews.view(ctx, info.ID, func(m *fsm.Machine) { info, missing = m.Lookup(path) }); err != nil {
		return model.EntityInfo{}, err
	}
	return info, plain(missing)
}
