package broker

import (
	"context"
	"errors"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

const (
	// maxTokens bounds the locks that one request names. The SDKs receive at most 5,000 messages at once.
	maxTokens = 5_000
	// deferredBytes bounds one fetch of several deferred messages.
	deferredBytes = 128 << 20
)

func checkTokenCount(count int) error {
	if count == 0 || count > maxTokens {
		return fsm.Errorf(fsm.OutOfRange, "A request must name between 1 and %d messages.", maxTokens)
	}
	return nil
}

func (c *Client) settleCommands(ctx context.Context, path fsm.Path, settlements []Settlement) ([]fsm.Settle, error) {
	queue, err := c.resolveQueue(ctx, path, fsm.ListenRight)
	if err != nil {
		return nil, err
	}
	if err := checkTokenCount(len(settlements)); err != nil {
		return nil, err
	}
	commands, bytes := make([]fsm.Settle, len(settlements)), 0
	for i := range settlements {
		command, err := settlements[i].command(queue)
		if err != nil {
			return nil, err
		}
		commands[i] = *command
		if bytes += modifyBytes(command); bytes > maxModifyBytes {
			return nil, errTooManyModified
		}
	}
	return commands, nil
}

// maxModifyBytes bounds the properties to modify in one command, since they cannot be staged.
const maxModifyBytes = 1 << 20

var errTooManyModified = fsm.Errorf(fsm.QuotaExceeded, "The properties to modify exceed %d bytes over all messages of one request or transaction.", maxModifyBytes)

func modifyBytes(command *fsm.Settle) (bytes int) {
	const perProperty = 12
	for _, property := range command.Modify {
		bytes += len(property.Name) + len(property.Value.Text) + perProperty
	}
	return bytes
}

// Settle settles by token alone, all or none. It needs the Listen right.
func (c *Client) Settle(ctx context.Context, path fsm.Path, settlements ...Settlement) error {
	commands, err := c.settleCommands(ctx, path, settlements)
	if err == nil {
		_, err = c.do(ctx, &fsm.Transaction{Settles: commands})
	}
	return err
}

// RenewLocks extends message locks, all or none, and returns their end. It needs the Listen right.
func (c *Client) RenewLocks(ctx context.Context, path fsm.Path, tokens ...fsm.LockToken) (message.Time, error) {
	queue, err := c.resolveQueue(ctx, path, fsm.ListenRight)
	if err == nil {
		err = checkTokenCount(len(tokens))
	}
	if err != nil {
		return 0, err
	}
	return as[message.Time](c.do(ctx, &fsm.RenewLocks{Queue: queue, Tokens: tokens}))
}

// PeekQuery picks messages to look at.
type PeekQuery struct {
	// From is the first sequence number wanted.
	From int64
	// Most is cut to fsm.MaxPeekMessages.
	Most int
	// SessionID, unless null, narrows an entity with sessions to that session.
	SessionID   message.Value
	WithoutBody bool
}

// Peek lists messages in any state, in order, and locks nothing. Only an empty page shows that there are no more. It needs the Listen right.
func (c *Client) Peek(ctx context.Context, path fsm.Path, query PeekQuery) (*Answer, error) {
	b := c.broker
	info, err := c.resolveWhole(ctx, path, fsm.ListenRight)
	if err != nil {
		return nil, err
	}
	top, missing := b.state.lookup(fsm.Path{Name: path.Name})
	if info.Settings.AutoDeleteOnIdle < message.Forever || missing == nil && top.Settings.AutoDeleteOnIdle < message.Forever {
		b.group.Stream().Submit(&fsm.Touch{Entity: info.ID}, nil)
	}
	page := newAnswer(c)
	for len(page.Messages) < min(query.Most, fsm.MaxPeekMessages) && page.hasRoom() {
		added, err := b.peekOne(ctx, fsm.QueueID{Entity: info.ID, Sub: path.Sub}, query, info.LastSequence, page)
		if added != nil {
			query.From = added.Sequence + 1
		} else if err == nil || errors.Is(err, errNoRoomToAnswer) && len(page.Messages) > 0 {
			break
		} else if !errors.Is(err, errGone) {
			page.Close()
			return nil, AsError(err)
		} else if !pause(ctx) {
			page.Close()
			return nil, errTimedOut
		}
	}
	return page, nil
}

// peekOne adds the first message of a query to a page, and returns it. It returns neither that nor an error if there is none.
func (b *Broker) peekOne(ctx context.Context, queue fsm.QueueID, query PeekQuery, through int64, page *Answer) (*Delivery, error) {
	first, refusal := b.state.firstMessage(queue, query.SessionID, query.From, through)
	if first == nil {
		return nil, plain(refusal)
	}
	delivery, err := b.load(first, maxInlineBytes)
	if err != nil {
		return nil, err
	}
	if query.WithoutBody {
		delivery.Format, delivery.Body, delivery.Stream = message.Bytes, nil, nil
	}
	if err := page.add(ctx, delivery); err != nil {
		return nil, err
	}
	if delivery.Stream != nil {
		// The pin holds only if the message was not removed before it.
		if again, _ := b.state.firstMessage(queue, query.SessionID, delivery.Sequence, through); again == nil || again.Blob != delivery.Blob {
			page.dropLast()
			return nil, errGone
		}
	}
	return delivery, nil
}

// ReceiveDeferred fetches deferred messages, all or none, locked or with deleting removed. It needs
// the Listen right, and in an entity with sessions the receiver that holds theirs; holder is otherwise nil.
func (c *Client) ReceiveDeferred(ctx context.Context, path fsm.Path, sequences []int64, deleting bool, holder *Receiver) (*Answer, error) {
	b := c.broker
	queue, err := c.resolveQueue(ctx, path, fsm.ListenRight)
	if err == nil {
		err = checkTokenCount(len(sequences))
	}
	if err != nil {
		return nil, err
	}
	command := &fsm.ReceiveDeferred{Queue: queue, Sequences: sequences, Deleting: deleting}
	if holder != nil {
		command.Receiver = holder.id
	}
	envelopes, err := as[[]fsm.Envelope](c.do(ctx, command))
	if err != nil {
		return nil, err
	}
	settleAll := func(disposition fsm.Disposition) *fsm.Transaction {
		all := new(fsm.Transaction)
		for i := range envelopes {
			all.Settles = append(all.Settles, fsm.Settle{Queue: queue, Token: envelopes[i].Token, Disposition: disposition})
		}
		return all
	}
	answer := newAnswer(c)
	if err := b.loadAll(ctx, envelopes, answer); err != nil {
		answer.Close()
		b.group.Stream().Submit(settleAll(fsm.Release), nil)
		return nil, err
	}
	if deleting {
		if _, err := c.do(ctx, settleAll(fsm.Complete)); err != nil {
			answer.Close()
			return nil, err
		}
		for _, delivery := range answer.Messages {
			delivery.Token, delivery.LockedUntil = fsm.LockToken{}, 0
		}
	}
	return answer, nil
}

func (b *Broker) loadAll(ctx context.Context, envelopes []fsm.Envelope, answer *Answer) error {
	// Beyond this even small bodies are streamed.
	const inlineTotal = 1 << 20
	for i := range envelopes {
		inlineBytes := maxInlineBytes
		if answer.messageBytes > inlineTotal {
			inlineBytes = 0
		}
		delivery, err := b.load(&envelopes[i], inlineBytes)
		switch {
		case errors.Is(err, errGone):
			return fsm.ErrMessageLockLost
		case err != nil:
			return AsError(err)
		case answer.messageBytes+int64(delivery.Size) > deferredBytes:
			return fsm.Errorf(MessageTooLarge, "The messages together exceed the limit of %d bytes for one request. Ask for fewer.", deferredBytes)
		case answer.memoryBytes+memoryOf(delivery) > b.answers.clientLimit():
			return fsm.Errorf(MessageTooLarge, "The messages' properties together need more than the %d bytes that this node has for one client's answers. Ask for fewer.", b.answers.clientLimit())
		}
		if err := answer.add(ctx, delivery); err != nil {
			return err
		}
	}
	return nil
}

// BatchDelete deletes up to most of the oldest available messages that were enqueued before a time, and
// returns how many. A sessionID that is not null narrows it to that session. It needs the Listen right.
func (c *Client) BatchDelete(ctx context.Context, path fsm.Path, most int, before message.Time, sessionID message.Value) (int, error) {
	queue, err := c.resolveQueue(ctx, path, fsm.ListenRight)
	if err != nil {
		return 0, err
	}
	if most < 1 {
		return 0, fsm.Errorf(fsm.OutOfRange, "The number of messages to delete must be at least 1.")
	}
	most = min(most, fsm.MaxBatchDeleteMessages)
	sweep := &fsm.Sweep{Queue: queue, Action: fsm.BatchDelete, Most: most, EnqueuedBefore: before, SessionID: sessionID}
	for {
		step, err := as[fsm.SweepResult](c.do(ctx, sweep))
		sweep.From, sweep.Through, sweep.Most = step.Next, step.Through, sweep.Most-step.Selected
		if err != nil || step.Done || sweep.Most == 0 {
			return most - sweep.Most, err
		}
	}
}
