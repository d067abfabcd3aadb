package servicebus

import (
	"context"
	"time"

	"raftbus/transport/amqp"
)

// What clients call themselves in their open frame.
const (
	dotnetProduct = "Messaging.ServiceBus"
	pythonProduct = "azsdk-python-servicebus"
	jmsProduct    = "QpidJMS"
)

const (
	shutdownPoll = 5 * time.Millisecond
	// interruptPatience is how long a connection that is closed for the sake of one link waits for its answers.
	interruptPatience = 2 * time.Second
)

// endLink refuses or ends a link. If the client should simply open it again, as when this
// node has lost touch with the cluster, that is done in the way that the client recovers from.
func (c *connection) endLink(link *amqp.Link, reason *amqp.Error) {
	switch {
	case link.Ended():
	case reason.Condition != amqp.DetachForced || !link.PeerReceives || !c.stallsOnDetach(link):
		link.DetachWhenAnswered(reason, amqp.AnswerPatience)
	case c.amqp.Product() == dotnetProduct && link.EndSession(reason):
	case c.closing == nil:
		ctx, cancel := context.WithTimeout(c.ctx, interruptPatience)
		context.AfterFunc(ctx, cancel)
		c.windDown(ctx, reason)
	}
}

// stallsOnDetach reports whether the client recovers badly from losing this link alone. JMS restores its links
// after a lost connection, and never one that was detached. .NET drains a session's dead link for a minute.
func (c *connection) stallsOnDetach(link *amqp.Link) bool {
	product := c.amqp.Product()
	return product == jmsProduct || product == dotnetProduct && c.sessionReceivers[link.Name] != nil
}

// ignores reports whether a delivery came too late to be worked on. Refusing it would
// make an SDK drop the link, and with it the answers to earlier sends, which it would repeat.
func (c *connection) ignores(delivery *amqp.Delivery) bool {
	if c.closing != nil {
		c.ignored = append(c.ignored, delivery)
	}
	return c.closing != nil
}

func (c *connection) dropIgnored() {
	for _, delivery := range c.ignored {
		delivery.SettleLast(amqp.Rejection(c.closing))
	}
	c.ignored = nil
}

// windDown waits until every answer has been put into frames, or ctx ends, and then detaches.
func (c *connection) windDown(ctx context.Context, reason *amqp.Error) {
	c.closing = reason
	answered := c.pending.Load() == 0
	// Posting puts this behind the answers that have been given.
	c.amqp.Post(func() {
		if answered && !c.amqp.Sending() || ctx.Err() != nil {
			c.detachAll(reason)
		} else {
			c.amqp.After(shutdownPoll, func() { c.windDown(ctx, reason) })
		}
	})
}

// detachAll ends the links before the connection, since only then does Go's SDK settle their messages through another node.
func (c *connection) detachAll(reason *amqp.Error) {
	if c.detached {
		return
	}
	c.closing, c.detached = reason, true
	if product := c.amqp.Product(); product == jmsProduct || product == dotnetProduct && len(c.sessionReceivers) > 0 {
		// These repeat what had no answer on their next connection, where JMS would throw for a refusal.
		c.close()
		return
	}
	c.dropIgnored()
	const patience = 500 * time.Millisecond
	for link := range c.links {
		link.DetachWhenAnswered(reason, patience/2)
	}
	c.closeWhenDetached(time.Now().Add(patience))
}

func (c *connection) closeWhenDetached(deadline time.Time) {
	if c.amqp.Account().LinkCount() > 0 && time.Now().Before(deadline) {
		c.amqp.After(shutdownPoll, func() { c.closeWhenDetached(deadline) })
		return
	}
	c.close()
}

func (c *connection) close() {
	c.amqp.Close(&amqp.Error{Condition: amqp.ConnectionForced, Description: c.closing.Description})
}
