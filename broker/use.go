package broker

import (
	"context"
	"time"

	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// UseOptions shape a Use. Their callbacks must be set if they can apply.
type UseOptions struct {
	// OnLost is called once if the use ends because this node has lost touch with the cluster, and not after End.
	OnLost func(*Error)
	// OnContested is called whenever another client asks for the same client id.
	OnContested func()
}

// Use is a client's use of a client id, a temporary queue or topic, or a subscription as its subscriber. The caller must End it.
type Use struct {
	client  *Client
	stream  Stream
	id      fsm.UseID
	options UseOptions
	// entity is zero for a client id.
	entity model.EntityID
	path   model.Path
}

// Path is that of the entity in use.
func (u *Use) Path() model.Path { return u.path }

// beginUse submits a command that begins a use. The use is filed as the answer arrives, so the end of its stream cannot miss it.
func (c *Client) beginUse(ctx context.Context, options UseOptions, command func(fsm.UseID) fsm.Command) (*Use, error) {
	b := c.broker
	u := &Use{client: c, stream: b.group.Stream(), id: b.uses.newID(), options: options}
	answered := make(chan error, 1)
	b.submitter.submit(u.stream, command(u.id), func(value any, err error) {
		if info, _ := value.(model.EntityInfo); err == nil {
			u.entity, u.path = info.ID, info.Path
			b.uses.add(u)
		}
		answered <- err
	})
	select {
	case err := <-answered:
		if err != nil {
			return nil, err
		}
		return u, nil
	case <-ctx.Done():
		// The command may yet succeed, and nobody else would end its use.
		go func() {
			if <-answered == nil {
				u.End(nil)
			}
		}()
		return nil, errTimedOut
	}
}

// End frees what was in use, and deletes it if it is temporary and has no other user. done, if set, is called when that has taken effect or failed.
func (u *Use) End(done func()) {
	if done == nil {
		done = func() {}
	}
	if b := u.client.broker; b.uses.remove(u) {
		u.stream.Submit(&fsm.EndUse{Use: u.id}, b.submitter.reply(func(any, error) { done() }))
	} else {
		done()
	}
}

const (
	// inUsePatience covers a user that has just closed on another node, whose command is still on its way.
	inUsePatience = time.Second
	// outOfTouchPatience covers an election, and then the time after which a silent node's lease ends.
	outOfTouchPatience = 10 * time.Second
	inUseInterval      = 200 * time.Millisecond
)

// retryWhileInUse repeats an attempt for as long as the use that is in its way may be about to end.
func retryWhileInUse(ctx context.Context, attempt func() error) error {
	for start := time.Now(); ; {
		err := attempt()
		if !HasCode(err, model.InUse) {
			return err
		}
		patience := inUsePatience
		if AsError(err).Detail == model.UserOutOfTouch {
			patience = outOfTouchPatience
		}
		if time.Since(start) >= patience || !wait.For(ctx, inUseInterval) {
			return err
		}
	}
}

// MayUseClientID reports whether the client has a right on anything, and the cluster keeps client ids.
func (c *Client) MayUseClientID() bool {
	return !c.Credentials.AllRevoked() && c.broker.MachineVersion() >= fsm.Version2
}

// UseClientID takes an id that one client in the cluster can have at a time, or fails with model.InUse.
func (c *Client) UseClientID(ctx context.Context, clientID string, options UseOptions) (u *Use, err error) {
	if c.Credentials.AllRevoked() {
		return nil, model.Errorf(Unauthorized, "Only a client that has a right can have a client id.")
	}
	err = retryWhileInUse(ctx, func() error {
		u, err = c.beginUse(ctx, options, func(id fsm.UseID) fsm.Command { return &fsm.UseClientID{Use: id, ClientID: clientID} })
		return err
	})
	return u, err
}
