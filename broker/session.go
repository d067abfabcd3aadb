package broker

import (
	"bytes"
	"context"
	"errors"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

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
	return as[message.Time](r.client.broker.submitter.doOn(ctx, r.stream, &fsm.RenewSession{Receiver: r.id}))
}

// SessionState answers with one message whose body is the state, or with none if the session has no state.
func (r *Receiver) SessionState(ctx context.Context) (*Answer, error) {
	b := r.client.broker
	for {
		if err := errors.Join(r.checkOpen(), b.state.barrier(ctx)); err != nil {
			return nil, AsError(err)
		}
		answer := newAnswer(r.client)
		session, err := r.heldSession()
		if err != nil || session.State == 0 {
			return answer, err
		}
		state, err := loadState(b.bodies, &session)
		if err == nil {
			err = answer.add(ctx, state)
		}
		// The pin holds only if the state was not replaced before it.
		if now, _ := r.heldSession(); err == nil && now.State == session.State {
			return answer, nil
		}
		answer.Close()
		// A state that is gone was replaced just now.
		if err != nil && !errors.Is(err, errGone) {
			return nil, AsError(err)
		}
	}
}

func loadState(store BodyStore, session *fsm.SessionInfo) (state *Delivery, err error) {
	state = new(Delivery)
	if session.StateSize > maxInlineBytes {
		state.Stream = &Body{store: store, blob: session.State, end: int(session.StateSize)}
		return state, nil
	}
	state.Body, err = store.FetchPart(session.State, 0)
	return state, readError(err)
}

func (r *Receiver) heldSession() (fsm.SessionInfo, error) {
	session, lost := r.client.broker.state.heldSession(r.stream.Epoch(), r.id)
	return session, plain(lost)
}

func (r *Receiver) stateCommand(state []byte) (*fsm.SetSessionState, error) {
	if most := r.client.broker.Tier().MaxMessageBytes(); len(state) > most {
		return nil, fsm.Errorf(MessageTooLarge, "The session state is %d bytes, which exceeds the limit of %d bytes.", len(state), most)
	}
	// A consumer must be able to note its progress while it drains a full disk, but not to fill it further.
	if err := r.client.broker.submitter.admitSend(); err != nil && len(state) > fsm.MaxPropertiesBytes {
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
		_, err = b.submitter.doOn(ctx, r.stream, command)
		return err
	}
	_, err = await(ctx, func(done func(any, error)) {
		b.largeSends.take(r.queue.Entity, size)
		b.submitter.submitStaged(r.stream, command, []*fsm.Payload{&command.State}, func(_ any, err error) {
			b.largeSends.give(r.queue.Entity, size)
			done(nil, err)
		})
	})
	return err
}
