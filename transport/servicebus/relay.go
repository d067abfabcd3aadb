package servicebus

import (
	"context"
	"slices"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

// The capabilities by which clients know that a link needs no address, and that a message can be delayed.
const (
	anonymousRelay  = "ANONYMOUS-RELAY"
	delayedDelivery = "DELAYED_DELIVERY"
)

// relayBytes is for the senders that a relay keeps.
const relayBytes = broker.MaxRelaySenders << 10

// relayLink finds the entity for each message of a link that has no address.
type relayLink struct {
	*connection
	senders broker.Relay
}

func (c *connection) attachRelay(link *amqp.Link) {
	if !c.amqp.Account().Trusted() {
		link.Detach(amqp.Errorf(amqp.UnauthorizedAccess, "A link with no address needs a key or a token first."))
		return
	}
	if err := c.amqp.Account().Keep("link with no address", relayBytes); err != nil {
		link.Detach(err)
		return
	}
	r := &relayLink{connection: c}
	onDetach(link, func() {
		c.amqp.Account().Discard(relayBytes)
		r.senders.Close()
	})
	// Each entity's own limit is checked with each message.
	link.Consume(&senderLink{connection: c, relay: r}, c.server.broker.Tier().MaxMessageBytes(), amqp.Answer{})
}

// senderFor may wait. The connection is not read meanwhile, which keeps the link's messages in order.
func (r *relayLink) senderFor(messages []*message.Message) (*broker.Sender, error) {
	to := messages[0].To.Text
	if slices.ContainsFunc(messages, func(m *message.Message) bool { return m.To.Text != to }) {
		return nil, model.Errorf(model.InvalidArgument, "The messages of one batch must all have the same 'to'.")
	}
	address := pathOf(to)
	if address == "" {
		return nil, model.Errorf(model.InvalidArgument, "A message on a link with no address needs a 'to' that names a queue or topic.")
	}
	path := model.ParsePath(address)
	if sender := r.senders.Find(path); sender != nil {
		return sender, nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, operationTimeout)
	defer cancel()
	if kind, named := destinationKind(messages[0]); named {
		if err := r.createOnFirstUse(ctx, kind, path); err != nil {
			return nil, err
		}
	}
	return r.senders.Open(ctx, r.client, path)
}

// destinationKind reads whether a JMS client means a queue or a topic. Its other numbers are for temporary ones.
func destinationKind(m *message.Message) (kind model.Kind, named bool) {
	var extra passthrough
	extra.decode(m.Passthrough)
	annotations, _, _ := wire.Cut(extra.annotations)
	number, given := annotations.Get("x-opt-jms-dest").Int()
	kind, named = map[int64]model.Kind{0: model.Queue, 1: model.Topic}[number]
	return kind, given && named
}
