package servicebus

import (
	"context"
	"slices"
	"strings"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

// The capabilities by which a terminus says what kind of node it means, and how it shares a subscription.
const (
	capabilityQueue          = "queue"
	capabilityTopic          = "topic"
	capabilityTemporaryQueue = "temporary-queue"
	capabilityTemporaryTopic = "temporary-topic"
	capabilityShared         = "shared"
	capabilityGlobal         = "global"
)

// jmsSettings is what a connection's open frame says about JMS.
type jmsSettings struct {
	// clientID is the container id. One that is too long is cut, to a length that is still refused.
	clientID string
	// isProvider marks Microsoft's factory, which expects a destination to be created when it is first used.
	isProvider bool
	// autoDeleteOnIdle is for the entities that the connection creates, by model.Kind. Zero is never.
	autoDeleteOnIdle [model.Subscription + 1]message.Duration
}

func jmsSettingsOf(peer *amqp.Peer) jmsSettings {
	s := jmsSettings{
		clientID:   strings.Clone(peer.ContainerID[:min(len(peer.ContainerID), model.MaxSubscriberText+1)]),
		isProvider: peer.Properties.Get("com.microsoft:is-client-provider").Bits() != 0,
	}
	for kind, word := range [...]string{model.Queue: "queue", model.Topic: "topic", model.Subscription: "subscriber"} {
		seconds, _ := peer.Properties.Get("com.microsoft:" + word + "-auto-delete-on-idle-duration-in-seconds").Int()
		// A negative one stays negative, and is refused when an entity is created.
		s.autoDeleteOnIdle[kind] = min(max(message.Duration(seconds), -1), message.Forever/message.Second) * message.Second
	}
	return s
}

func hasCapability(link *amqp.Link, capabilities ...string) bool {
	return slices.ContainsFunc(link.Terminus.Capabilities, func(asked string) bool { return slices.Contains(capabilities, asked) })
}

// hideExpiry is for a dead letter, which never expires. A JMS client gives back unseen whatever looks expired to it,
// so it would be sent the same dead letter without end, and never reach those behind it.
func hideExpiry(delivery *broker.Delivery) {
	var extra passthrough
	extra.decode(delivery.Passthrough)
	extra.expiryTime = wire.Value{}
	delivery.ExpiresAt, delivery.Passthrough = 0, extra.encode()
}

// isSubscriber reports whether a link asks for a subscription of its own to the topic at its address.
func isSubscriber(link *amqp.Link, path model.Path) bool {
	return link.PeerReceives && path.Subscription == "" && path.Sub == model.Main && hasCapability(link, capabilityTopic, capabilityTemporaryTopic)
}

// attachEntity opens a link to a queue, topic or subscription. For Microsoft's factory it first creates a queue or topic that is missing.
func (c *connection) attachEntity(link *amqp.Link, path model.Path) {
	attach := func() {
		switch {
		case link.Ended():
		case isSubscriber(link, path):
			c.attachSubscriber(link, path)
		case link.PeerReceives:
			c.attachReceiver(link, path)
		default:
			c.attachSender(link, path)
		}
	}
	if !c.jms.isProvider || !hasCapability(link, capabilityQueue, capabilityTopic) {
		attach()
		return
	}
	kind := model.Queue
	if hasCapability(link, capabilityTopic) {
		kind = model.Topic
	}
	durable, key := isSubscriber(link, path) && isDurable(link), c.subscriptionKey(link, true)
	c.openLink(link, operationTimeout, func(ctx context.Context) error {
		if durable {
			// A misspelt topic must not be created, since the subscription would then move there from the right one.
			if _, err := c.client.FindSubscribed(ctx, key); !broker.HasCode(err, model.NotFound) {
				return err
			}
		}
		return c.createOnFirstUse(ctx, kind, path)
	}, attach)
}

// createOnFirstUse may wait, and may be called from any goroutine.
func (c *connection) createOnFirstUse(ctx context.Context, kind model.Kind, path model.Path) error {
	if !c.jms.isProvider || path != (model.Path{Name: path.Name}) || path.IsTemporary() {
		return nil
	}
	return c.client.CreateIfMissing(ctx, kind, path, c.jms.autoDeleteOnIdle[kind])
}
