package broker

import (
	"context"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

// Place appends messages to one queue, subscription or dead-letter queue, all or none, past the
// topic's rules and duplicate detection. It is for moving messages in, and needs the Manage right.
func (c *Client) Place(ctx context.Context, path fsm.Path, messages []*message.Message) error {
	b := c.broker
	info, err := c.resolve(ctx, path, fsm.ManageRight)
	if err != nil {
		return err
	}
	if err := b.submitter.admitSend(); err != nil {
		return err
	}
	limits, refusal := b.state.limitsAt(path)
	if refusal != nil {
		return refusal
	}
	payloads, refusal := limits.encode(nil, messages, b.MachineVersion())
	if refusal != nil {
		return refusal
	}
	command, size := &fsm.Place{Queue: fsm.QueueID{Entity: info.ID, Sub: path.Sub}, Messages: payloads}, cost(payloads)
	_, err = await(ctx, func(done func(any, error)) {
		if done = b.submitter.guarded(command, done); done == nil {
			return
		}
		b.largeSends.take(info.ID, size)
		b.submitter.submitStaged(b.group.Stream(), command, pointersTo(payloads), func(_ any, err error) {
			b.largeSends.give(info.ID, size)
			done(nil, err)
		})
	})
	if err == nil {
		c.Audit("place messages", path.String(), "messages", len(messages))
	}
	return err
}
