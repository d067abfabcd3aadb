package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"golang.org/x/sync/errgroup"

	"raftbus/fsm/model"
)

// acceptNext returns nil if no session becomes available within Wait.
func (m *Move) acceptNext(ctx context.Context, source *Namespace) (session *azservicebus.SessionReceiver, err error) {
	waiting, cancel := context.WithTimeout(ctx, m.Wait)
	defer cancel()
	if m.From.Subscription == "" {
		session, err = source.messages.AcceptNextSessionForQueue(waiting, m.From.Name, nil)
	} else {
		session, err = source.messages.AcceptNextSessionForSubscription(waiting, m.From.Name, m.From.Subscription, nil)
	}
	if failure, known := errors.AsType[*azservicebus.Error](err); known && failure.Code == azservicebus.CodeTimeout {
		return nil, nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// A source that cannot be reached looks the same, but would not let an unused session be held either.
		probe, err := source.accept(ctx, m.From, "raftbus-move-"+rand.Text())
		if err == nil {
			closeSoon(probe)
		}
		return nil, err
	}
	return session, err
}

func (n *Namespace) accept(ctx context.Context, path model.Path, id string) (*azservicebus.SessionReceiver, error) {
	if path.Subscription == "" {
		return n.messages.AcceptSessionForQueue(ctx, path.Name, id, nil)
	}
	return n.messages.AcceptSessionForSubscription(ctx, path.Name, path.Subscription, id, nil)
}

// sessionsAtOnce is how many sessions are moved side by side. Even a session of one message takes a dozen round trips.
const sessionsAtOnce = 16

// sessionMove is the part of a Move that its sessions share.
type sessionMove struct {
	*Move
	// target takes the sessions' states.
	target *Namespace

	mu sync.Mutex
	// unfinished has the sessions whose link was given up. The source offers such a session to any
	// worker that waits, so whichever gets it goes on from here.
	unfinished map[string]*orderedDrain
}

// moveSessions keeps each session's order, since a session has one holder, which lets go only when its messages are stored.
func (m *Move) moveSessions(ctx context.Context) error {
	target, err := Open(m.Target)
	if err != nil {
		return err
	}
	defer target.Close()
	sessions := sessionMove{Move: m, target: target, unfinished: map[string]*orderedDrain{}}
	workers, working := errgroup.WithContext(ctx)
	for range min(sessionsAtOnce, m.Batch) {
		workers.Go(func() error { return sessions.work(working) })
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	// These were not offered again. Asking by name either finishes them, or tells why not.
	for id, drain := range sessions.unfinished {
		session, err := drain.reopen(ctx)
		if err == nil {
			err = drain.run(ctx, session)
		}
		if err != nil {
			return fmt.Errorf("the session %q: %w", id, err)
		}
	}
	return nil
}

// work holds one session after another, until the source offers none.
func (m *sessionMove) work(ctx context.Context) error {
	// Each worker has a connection of its own. On a shared one the SDK signs links in one at a
	// time, and a wait that ends in the middle of that can break the connection for all.
	source, err := Open(m.Source.client)
	if err != nil {
		return err
	}
	defer source.Close()
	// A source may keep offering sessions that have nothing to give.
	for lastMoved := time.Now(); time.Since(lastMoved) <= stepTimeout; {
		session, err := m.acceptNext(ctx, source)
		if session == nil {
			return describe("the source", err)
		}
		moved, err := m.moveSession(ctx, session)
		closeSoon(session)
		if err != nil {
			return fmt.Errorf("the session %q: %w", session.SessionID(), err)
		}
		if moved {
			lastMoved = time.Now()
		}
	}
	return nil
}

// moveSession moves what it can on this one link, and reports whether the session has given any message so far.
func (m *sessionMove) moveSession(ctx context.Context, session *azservicebus.SessionReceiver) (moved bool, err error) {
	id := session.SessionID()
	m.mu.Lock()
	drain := m.unfinished[id]
	delete(m.unfinished, id)
	m.mu.Unlock()
	if drain == nil {
		// The state goes first, so that no consumer meets the messages without it.
		if err := m.moveState(ctx, session); err != nil {
			return false, err
		}
		drain = m.newDrain(id)
	}
	done, err := drain.useLink(ctx, session)
	moved = drain.moved
	if !done {
		m.mu.Lock()
		m.unfinished[id] = drain
		m.mu.Unlock()
	}
	return moved, err
}

func (m *sessionMove) newDrain(id string) *orderedDrain {
	return &orderedDrain{
		Move:   m.Move,
		reopen: func(ctx context.Context) (receiver, error) { return m.Source.accept(ctx, m.From, id) },
		keepAlive: func(ctx context.Context, r receiver) error {
			return r.(*azservicebus.SessionReceiver).RenewSessionLock(ctx, nil)
		},
	}
}

// moveDeadSessions keeps the order of each session's dead letters, which a redrive goes by.
func (m *Move) moveDeadSessions(ctx context.Context) error {
	r, err := m.openPlain(ctx)
	if err != nil {
		return err
	}
	drain := orderedDrain{Move: m, reopen: m.openPlain, keepAlive: func(context.Context, receiver) error { return nil }}
	return drain.run(ctx, r)
}

func (m *sessionMove) moveState(ctx context.Context, session *azservicebus.SessionReceiver) error {
	state, err := session.GetSessionState(ctx, nil)
	if err != nil || state == nil || m.To.Sub != model.Main {
		return describe("the source", err)
	}
	return describe("copying its state", m.copyState(ctx, session.SessionID(), state))
}

// copyState leaves a state that the target already has, since its consumers have moved on from the source's.
func (m *sessionMove) copyState(ctx context.Context, id string, state []byte) error {
	session, err := m.target.accept(ctx, m.To, id)
	if err != nil {
		return err
	}
	defer closeSoon(session)
	if present, err := session.GetSessionState(ctx, nil); err != nil || present != nil {
		return err
	}
	if err = session.SetSessionState(ctx, state, nil); err == nil {
		m.note(func(report *Report) { report.SessionStates++ })
	}
	return err
}
