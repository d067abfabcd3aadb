package broker

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// SessionReceiver finds the client's receiver that holds a session. It fails with fsm.SessionLockLost if there is none.
func (c *Client) SessionReceiver(path fsm.Path, sessionID string) (*Receiver, error) {
	if err := c.Authorize(path, fsm.ListenRight); err != nil {
		return nil, err
	}
	for _, l := range c.allLinks() {
		if r, isReceiver := l.(*Receiver); isReceiver && strings.EqualFold(r.path.String(), path.String()) {
			if id, _, holds := r.Session(); holds && id == sessionID {
				return r, nil
			}
		}
	}
	return nil, fsm.ErrSessionLockLost
}

// checkOpen tells a receiver that has ended that its session is lost, whatever ended it.
func (r *Receiver) checkOpen() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed != nil {
		return fsm.ErrSessionLockLost
	}
	return nil
}

// RenewSession extends the session's lock, and returns its end.
func (r *Receiver) RenewSession(ctx context.Context) (message.Time, error) {
	if err := r.checkOpen(); err != nil {
		return 0, err
	}
	return as[message.Time](r.client.broker.do(ctx, r.stream, &fsm.RenewSession{Receiver: r.id}))
}

// SessionState returns nil if the session has no state.
func (r *Receiver) SessionState(ctx context.Context) ([]byte, error) {
	b := r.client.broker
	for {
		if err := errors.Join(r.checkOpen(), b.barrier(ctx)); err != nil {
			return nil, AsError(err)
		}
		var session fsm.SessionInfo
		var lost *Error
		b.cluster.View(func(m *fsm.Machine) { session, lost = m.HeldSession(r.stream.Epoch(), r.id) })
		if lost != nil || session.State == 0 {
			return nil, plain(lost)
		}
		state, err := readBlob(b.cluster, session.State, session.StateSize, fsm.PartCount(session.StateSize))
		if err == nil {
			return append([]byte{}, state...), nil
		}
		// A state that is gone was replaced just now.
		if !errors.Is(err, errGone) {
			return nil, AsError(err)
		}
	}
}

func (r *Receiver) stateCommand(state []byte) (*fsm.SetSessionState, error) {
	if most := r.client.broker.Tier().MaxMessageBytes(); len(state) > most {
		return nil, fsm.Errorf(MessageTooLarge, "The session state is %d bytes, which exceeds the limit of %d bytes.", len(state), most)
	}
	// A consumer must be able to note its progress while it drains a full disk, but not to fill it further.
	if err := r.client.broker.admitSend(); err != nil && len(state) > fsm.MaxPropertiesBytes {
		return nil, err
	}
	return &fsm.SetSessionState{Receiver: r.id, State: fsm.Payload{Inline: bytes.Clone(state)}, Clear: len(state) == 0}, r.checkOpen()
}

// SetSessionState stores the state. An empty one clears it, as on Service Bus: Go's SDK sends nil that way.
func (r *Receiver) SetSessionState(ctx context.Context, state []byte) error {
	command, err := r.stateCommand(state)
	if err != nil {
		return err
	}
	b, size := r.client.broker, len(state)+messageOverhead
	if !needsStaging(command.State) {
		_, err = b.do(ctx, r.stream, command)
		return err
	}
	_, err = await(ctx, func(done func(any, error)) {
		b.largeSends.take(size)
		b.submitStaged(r.stream, command, []*fsm.Payload{&command.State}, func(_ any, err error) {
			b.largeSends.give(size)
			done(nil, err)
		})
	})
	return err
}

// SessionQuery picks a page of sessions, in the order of their ids.
type SessionQuery struct {
	// UpdatedAfter picks the sessions whose state was set later. Zero picks those that have messages or a state.
	UpdatedAfter message.Time
	// WithHeld also picks sessions that only have a holder.
	WithHeld   bool
	Skip, Most int
}

// Sessions needs the Listen right.
func (c *Client) Sessions(ctx context.Context, path fsm.Path, query SessionQuery) ([]fsm.SessionInfo, error) {
	info, err := c.resolve(ctx, path, fsm.ListenRight)
	if err != nil {
		return nil, err
	}
	if !info.Settings.RequiresSession || path.Sub != fsm.Main {
		return nil, fsm.Errorf(fsm.NotAllowed, "'%s' does not require sessions.", path)
	}
	var page []fsm.SessionInfo
	most := min(query.Most, MaxPage)
	// The state is read in slices, so that a long search does not hold up the log.
	const slice = 4096
	for from, more := "", true; more && len(page) < most; {
		more = false
		c.broker.cluster.View(func(m *fsm.Machine) {
			visited := 0
			m.Sessions(info.ID, from, func(session fsm.SessionInfo) bool {
				if visited++; visited > slice {
					from, more = session.ID, true
					return false
				}
				if query.picks(&session) {
					if query.Skip--; query.Skip < 0 {
						page = append(page, session)
					}
				}
				return len(page) < most
			})
		})
	}
	return page, nil
}

func (q *SessionQuery) picks(session *fsm.SessionInfo) bool {
	if q.UpdatedAfter != 0 {
		return session.StateAt > q.UpdatedAfter
	}
	return q.WithHeld || session.Messages > 0 || session.State != 0
}
