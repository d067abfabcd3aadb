package broker

import (
	"context"

	"raftbus/fsm"
)

// Unchecked is the replicated state with no check of rights, as package entities takes it.
type Unchecked struct{ broker *Broker }

// Unchecked is for the node's own work, and for callers that were authorized for all that they touch.
func (b *Broker) Unchecked() Unchecked { return Unchecked{b} }

// Read calls view with a machine that has applied every acknowledged change.
func (u Unchecked) Read(ctx context.Context, view func(*fsm.Machine)) error {
	if err := u.broker.state.barrier(ctx); err != nil {
		return err
	}
	u.broker.group.View(view)
	return nil
}

// Do returns once the command is applied.
func (u Unchecked) Do(ctx context.Context, command fsm.Command) (any, error) {
	return u.broker.change(ctx, command)
}
