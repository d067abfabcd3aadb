package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/fsm/model"
)

// acceptNext returns nil if no session becomes available within Wait.
func (m *Move) acceptNext(ctx context.Context) (session *azservicebus.SessionReceiver, err error) {
	waiting, cancel := context.WithTimeout(ctx, m.Wait)
	defer cancel()
	if m.From.Subscription == "" {
		session, err = m.Source.messages.AcceptNextSessionForQueue(waiting, m.From.Name, nil)
	} else {
		session, err = m.Source.messages.AcceptNextSessionForSubscription(waiting, m.From.Name, m.From.Subscription, nil)
	}
	if failure, known := errors.AsType[*azservicebus.Error](err); known && failure.Code == azservicebus.CodeTimeout {
		return nil, nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// A source that cannot be reached looks the same, but would not let an unused session be held either.
		probe, err := m.Source.accept(ctx, m.From, fmt.Sprintf("raftbus-move-%d", time.Now().UnixNano()))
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

// moveSessions holds one session at a time until it is empty.
func (m *Move) moveSessions(ctx context.Context) error {
	defer func() {
		if m.targetSessions != nil {
			m.targetSessions.Close()
		}
	}()
	// A source may keep offering sessions that have nothing to give.
	for lastMoved := time.Now(); ; {
		session, err := m.acceptNext(ctx)
		if session == nil {
			return describe("the source", err)
		}
		before := m.report.Moved
		m.report.Sessions++
		err = m.moveSession(ctx, session)
		switch {
		case err != nil:
			return fmt.Errorf("the session %q: %w", session.SessionID(), err)
		case m.report.Moved > before:
			lastMoved = time.Now()
		default:
			if m.report.Sessions--; time.Since(lastMoved) > stepTimeout {
				return nil
			}
		}
	}
}

// moveSession closes the session.
func (m *Move) moveSession(ctx context.Context, session *azservicebus.SessionReceiver) error {
	// The state goes first, so that no consumer meets the messages without it.
	if err := m.moveState(ctx, session); err != nil {
		closeSoon(session)
		return err
	}
	id := session.SessionID()
	drain := orderedDrain{
		Move:   m,
		reopen: func(ctx context.Context) (receiver, error) { return m.Source.accept(ctx, m.From, id) },
		keepAlive: func(ctx context.Context, r receiver) error {
			return r.(*azservicebus.SessionReceiver).RenewSessionLock(ctx, nil)
		},
	}
	return drain.run(ctx, session)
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

func (m *Move) moveState(ctx context.Context, session *azservicebus.SessionReceiver) error {
	state, err := session.GetSessionState(ctx, nil)
	if err != nil || state == nil || m.To.Sub != model.Main {
		return describe("the source", err)
	}
	return describe("copying its state", m.copyState(ctx, session.SessionID(), state))
}

// copyState leaves a state that the target already has, since its consumers have moved on from the source's.
func (m *Move) copyState(ctx context.Context, id string, state []byte) (err error) {
	if m.targetSessions == nil {
		if m.targetSessions, err = Open(m.Target); err != nil {
			return err
		}
	}
	session, err := m.targetSessions.accept(ctx, m.To, id)
	if err != nil {
		return err
	}
	defer closeSoon(session)
	if present, err := session.GetSessionState(ctx, nil); err != nil || present != nil {
		return err
	}
	if err = session.SetSessionState(ctx, state, nil); err == nil {
		m.report.SessionStates++
	}
	return err
}
