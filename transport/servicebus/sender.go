package servicebus

import (
	"context"
	"fmt"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

const (
	propertyMaxBatchSize = "com.microsoft:max-message-batch-size"
	propertyDestination  = "com.microsoft:transfer-destination-address"
)

// senderLink is a link on which a client sends to a queue or topic.
type senderLink struct {
	*connection
	// sender is nil if the link has no address, and relay otherwise.
	sender *broker.Sender
	relay  *relayLink
}

func (c *connection) attachSender(link *amqp.Link, path model.Path) {
	options := broker.SenderOptions{OnClosed: c.detacher(link)}
	destination := textValue(link.Properties.Get(propertyDestination)).Text
	if destination != "" {
		via := path
		options.Via, path = &via, model.ParsePath(pathOf(destination))
	}
	var sender *broker.Sender
	c.openLink(link, operationTimeout, func(ctx context.Context) (err error) {
		sender, err = c.client.OpenSender(ctx, path, options)
		return err
	}, func() {
		if link.Ended() {
			sender.Close()
			return
		}
		onDetach(link, sender.Close)
		var e wire.Encoder
		properties := e.Map()
		e.Symbol(propertyMaxBatchSize)
		e.Long(int64(min(sender.MaxBatchSize(), sender.MaxMessageSize())))
		if destination != "" {
			e.Symbol(propertyDestination)
			e.String(destination)
		}
		e.End(properties)
		link.Consume(&senderLink{connection: c, sender: sender}, sender.MaxMessageSize(), amqp.Answer{Properties: e.Buffer})
	})
}

// Deliver implements amqp.Consumer.
func (l *senderLink) Deliver(delivery *amqp.Delivery, payload []byte) {
	if l.ignores(delivery) {
		return
	}
	if delivery.Transactional {
		l.sendInTransaction(delivery, payload)
		return
	}
	l.pending.Add(1)
	done := func(err error) {
		l.settle(delivery, outcome(err))
		l.pending.Add(-1)
	}
	// Send waits while the node holds too much, and heartbeats and deliveries must go on meanwhile.
	delivery.Aside(func() {
		send := func(sender *broker.Sender, messages []*message.Message) { sender.Send(messages, done) }
		if batch, isLong := asLongBatch(delivery, payload); isLong && l.sender != nil {
			l.sender.SendLongBatch(batch, done)
		} else if err := l.withMessages(delivery, payload, send); err != nil {
			done(err)
		}
	})
}

// settle may be called from any goroutine. An SDK drops the link when it hears that the sender is closed, so it hears that last.
func (l *senderLink) settle(delivery *amqp.Delivery, state amqp.State) {
	if state.Error != nil && l.sender != nil && l.sender.Closed() {
		delivery.SettleLast(state)
	} else {
		delivery.Settle(state)
	}
}

func (l *senderLink) sendInTransaction(delivery *amqp.Delivery, payload []byte) {
	t, err := l.findTransaction(delivery.TransactionID)
	if err == nil {
		delivery.Aside(func() {
			ctx, cancel := context.WithTimeout(l.ctx, operationTimeout)
			defer cancel()
			send := func(sender *broker.Sender, messages []*message.Message) { err = t.Send(ctx, sender, messages) }
			if unusable := l.withMessages(delivery, payload, send); unusable != nil {
				t.Rollback()
				err = unusable
			}
		})
	}
	state := outcome(err)
	// A failure is a plain rejection, since Java takes any transactional state for success.
	state.Transactional, state.TransactionID = err == nil, delivery.TransactionID
	l.settle(delivery, state)
}

// withMessages calls use with the messages of a delivery and their sender, unless it returns an error. They are valid during that call only.
func (l *senderLink) withMessages(delivery *amqp.Delivery, payload []byte, use func(*broker.Sender, []*message.Message)) (err error) {
	var messages []*message.Message
	switch {
	case delivery.Refusal != nil:
		return discarded(delivery.Refusal)
	case delivery.Format == batchFormat:
		if messages, err = decodeBatch(payload); err != nil {
			return malformed("batch", err)
		}
	case delivery.Format == 0:
		defer func() { l.incoming = message.Message{} }()
		if err := decodeMessage(payload, &l.incoming); err != nil {
			return malformed("message", err)
		}
		messages = []*message.Message{&l.incoming}
	default:
		return malformed("message", fmt.Errorf("its format 0x%x is unknown", delivery.Format))
	}
	sender := l.sender
	if sender == nil {
		if sender, err = l.relay.senderFor(messages); err != nil {
			return err
		}
	}
	use(sender, messages)
	return nil
}
