package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/fsm"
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

func (n *Namespace) accept(ctx context.Context, path fsm.Path, id string) (*azservicebus.SessionReceiver, error) {
	if path.Subscription == "" {
		return n.messages.AcceptSessionForQueue(ctx, path.Name, id, nil)
	}
	return n.messages.AcceptSessionForSubscription(ctx, path.Name, path.Subscription, id, nil)
}

// moveSessions holds one session at a time until it is empty, which keeps its order.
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
		closeSoon(session)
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

func (m *Move) moveSession(ctx context.Context, session *azservicebus.SessionReceiver) error {
	state, err := session.GetSessionState(ctx, nil)
	if err != nil {
		return describe("the source", err)
	}
	// The state goes first, so that no consumer meets the messages without it.
	if state != nil && m.To.Sub == fsm.Main {
		if err := m.copyState(ctx, session.SessionID(), state); err != nil {
			return describe("copying its state", err)
		}
	}
	return m.drain(ctx, session, func(ctx context.Context) error { return session.RenewSessionLock(ctx, nil) })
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
