package broker

import (
	"context"
	"slices"
)

// StopDeliveries stops new deliveries on this node until ResumeDeliveries. It returns when clients have settled
// what they have locked and no command is pending, or when ctx ends. Links stay open, and sends go on.
func (b *Broker) StopDeliveries(ctx context.Context) {
	b.deliveriesStopped.Store(true)
	for _, r := range b.registry.allReceivers() {
		r.flow.giveGrantsBack()
	}
	for slices.ContainsFunc(b.registry.allReceivers(), (*Receiver).busy) && pause(ctx) {
	}
	b.Flush(ctx)
}

// ResumeDeliveries lets the receivers that attach from now on have deliveries again.
func (b *Broker) ResumeDeliveries() { b.deliveriesStopped.Store(false) }

// Flush waits until no client's command is pending, or ctx ends. Call it once the links are closed, so that their sessions are free.
func (b *Broker) Flush(ctx context.Context) {
	b.verifier.FlushLog()
	// Without a quorum there is nothing more to wait for. With one, a barrier can overtake a command that takes many steps.
	for b.submitter.pending.Load() > 0 && b.state.barrier(ctx) == nil && b.group.Stream().Unfinished() && pause(ctx) {
	}
}
