package broker

import (
	"context"
	"slices"
	"sync/atomic"

	"raftbus/broker/auth"
)

// deliveryStop brings the work of a node's clients to an end, before the node stops serving.
type deliveryStop struct {
	registry  *registry
	submitter *submitter
	verifier  *auth.Verifier
	// deliveriesStopped is set while the node is about to stop serving.
	deliveriesStopped atomic.Bool
}

// StopDeliveries stops new deliveries on this node until ResumeDeliveries. It returns when clients have settled
// what they have locked and no command is pending, or when ctx ends. Links stay open, and sends go on.
func (s *deliveryStop) StopDeliveries(ctx context.Context) {
	s.deliveriesStopped.Store(true)
	for _, r := range s.registry.allReceivers() {
		r.flow.giveGrantsBack()
	}
	for slices.ContainsFunc(s.registry.allReceivers(), (*Receiver).busy) && pause(ctx) {
	}
	s.Flush(ctx)
}

// StopDeliveries is that of the broker for one client, for good. It does not wait.
func (c *Client) StopDeliveries() {
	c.deliveriesStopped.Store(true)
	for _, l := range c.links.all() {
		if r, isReceiver := l.(*Receiver); isReceiver {
			r.flow.giveGrantsBack()
		}
	}
}

func (c *Client) getsNoDeliveries() bool {
	return c.broker.deliveriesStopped.Load() || c.deliveriesStopped.Load()
}

// Receiving reports whether the client has any receiver, and whether one of them has messages in hand.
func (c *Client) Receiving() (receives, busy bool) {
	for _, l := range c.links.all() {
		if r, isReceiver := l.(*Receiver); isReceiver {
			receives, busy = true, busy || r.busy()
		}
	}
	return receives, busy
}

// ResumeDeliveries lets the receivers that attach from now on have deliveries again.
func (s *deliveryStop) ResumeDeliveries() { s.deliveriesStopped.Store(false) }

// Flush waits until no client's command is pending, or ctx ends. Call it once the links are closed, so that their sessions are free.
func (s *deliveryStop) Flush(ctx context.Context) {
	s.verifier.FlushLog()
	group := s.submitter.group
	// Without a quorum there is nothing more to wait for. With one, a barrier can overtake a command that takes many steps.
	for s.submitter.pending.Load() > 0 && group.Barrier(ctx) == nil && group.Stream().Unfinished() && pause(ctx) {
	}
}
