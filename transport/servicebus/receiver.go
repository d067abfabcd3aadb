package servicebus

import (
	"context"
	"math"
	"time"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

const (
	propertyTimeout     = "com.microsoft:timeout"
	propertyLockedUntil = "com.microsoft:locked-until-utc"

	// defaultSessionWait is how long a client that names no timeout waits for the next available session.
	defaultSessionWait = 58 * time.Second

	// JavaScript's SDK closes a link whose drain has no answer in 200 ms, which loses its session.
	// Other clients wait for as long as the operation may take.
	javaScriptDrainPatience = 150 * time.Millisecond
)

// receiverLink is a link on which a client receives from an entity.
type receiverLink struct {
	*connection
	link     *amqp.Link
	receiver *broker.Receiver
	// jms is set for a link that names the kind of its destination, as only JMS clients do.
	jms bool
	// spelling, unless empty, replaces the session id of each message. Java's processor finds a message's
	// link by that id, and never settles one that is spelt otherwise than the link was told.
	spelling string
	// defaultOutcome is the source's, for a message that gets no other.
	defaultOutcome amqp.State
	// transacted is set once the client has given an outcome in a transaction.
	transacted bool
}

func (c *connection) attachReceiver(link *amqp.Link, path model.Path) {
	switch selector, err := selectorOf(link); {
	case err != nil:
		link.Detach(err)
	case link.Terminus.DistributionMode == copyMode:
		c.attachBrowser(link, path, selector)
	default:
		c.attachConsumer(link, path, selector)
	}
}

func (c *connection) attachConsumer(link *amqp.Link, path model.Path, selector string) {
	jms := hasCapability(link, capabilityQueue, capabilityTopic, capabilityTemporaryQueue, capabilityTemporaryTopic)
	options := broker.ReceiverOptions{Deleting: link.Settled, Selector: selector, KeepLocks: jms, OnReady: link.Out.Wake, OnClosed: c.detacher(link)}
	if c.amqp.Product() == javaScriptProduct {
		options.DrainPatience = javaScriptDrainPatience
	}
	timeout := operationTimeout
	if err := readSessionFilter(link.Filter, &options); err != nil {
		link.Detach(err)
		return
	}
	if options.Session == model.NextSession {
		// SDKs read a timeout as "no session is free", so a short wait must not cut off the attach itself.
		wait := sessionWait(link.Properties)
		options.GiveUpAt, timeout = time.Now().Add(wait), max(timeout, wait)
	}
	l := &receiverLink{connection: c, link: link, jms: jms}
	if link.MaxMessageSize != 0 {
		options.Check = l.checkSize
	}
	c.openLink(link, timeout, func(ctx context.Context) (err error) {
		l.receiver, err = c.client.OpenReceiver(ctx, path, options)
		return err
	}, l.opened)
}

// sessionWait ends a little before the client's own limit, so that it hears why.
func sessionWait(properties wire.Value) time.Duration {
	milliseconds, _ := properties.Get(propertyTimeout).Int()
	if timeout := properties.Get(propertyTimeout); timeout.Type() == wire.Double {
		// JavaScript's numbers need not be whole.
		milliseconds = int64(math.Float64frombits(timeout.Bits()))
	}
	if milliseconds <= 0 {
		return defaultSessionWait
	}
	wait := message.Duration(milliseconds).Std()
	return wait - min(wait/10, 200*time.Millisecond)
}

// opened answers the attach.
func (l *receiverLink) opened() {
	if l.link.Ended() {
		l.receiver.Close(nil)
		return
	}
	if l.link.Settled && l.amqp.Product() == javaScriptProduct {
		// Its receive returns only when the detach is answered, with every message that came before.
		l.link.Out.OnDetachInDrain = l.receiver.HurryDrain
	}
	l.followDefaultOutcome()
	id, lockedUntil, holdsSession := l.receiver.Session()
	if !holdsSession {
		onDetach(l.link, func() { l.receiver.Close(nil) })
		l.link.Produce(l, amqp.Answer{Filter: selectorAnswer(l.link)})
		return
	}
	l.sessionReceivers[l.link.Name] = l.receiver
	onDetach(l.link, func() {
		if l.sessionReceivers[l.link.Name] == l.receiver {
			delete(l.sessionReceivers, l.link.Name)
		}
		// Whoever has closed a session expects that it can be accepted again, on any node.
		l.receiver.Close(l.link.DelayDetach())
	})
	if l.amqp.Product() == javaProduct {
		_, asked := l.link.Filter.Get(sessionFilter).Described()
		l.spelling = textOr(asked, id)
	}
	var properties wire.Encoder
	entries := properties.Map()
	properties.Symbol(propertyLockedUntil)
	properties.Long(lockedUntil.Ticks())
	properties.End(entries)
	l.link.Produce(l, amqp.Answer{Filter: answerSessionFilter(l.link.Filter, id, l.receiver.SessionLock().Token()), Properties: properties.Buffer})
}

// Credit implements amqp.Producer.
func (l *receiverLink) Credit(credit uint32) { l.receiver.SetCredit(int(min(credit, math.MaxInt32))) }

// Drain implements amqp.Producer.
func (l *receiverLink) Drain() bool { return l.receiver.Drain() }

// Next implements amqp.Producer.
func (l *receiverLink) Next(out *amqp.Outgoing) bool {
	found := l.receiver.Next(&l.outgoing)
	if l.spelling != "" {
		l.outgoing.SessionID = message.StringValue(l.spelling)
	}
	if found && l.jms && l.receiver.Path().Sub != model.Main {
		hideExpiry(&l.outgoing)
	}
	return l.handOver(l.link, out, found)
}

// handOver passes on the delivery that has been put into outgoing, if one was found.
func (c *connection) handOver(link *amqp.Link, out *amqp.Outgoing, found bool) bool {
	delivery := &c.outgoing
	if found {
		c.decoder.adapt(&delivery.Message)
		out.Tag, out.Settled, out.Body = swapGUID(delivery.Token), link.Settled, delivery.Body
		out.Head, out.Tail = encodeMessage(out.Head, &delivery.Message, delivery.BodyLen(), &delivery.Envelope)
		if delivery.Stream != nil {
			out.Stream = bodyStream{delivery.Stream, link.Out.Wake}
		}
	}
	*delivery = broker.Delivery{}
	return found
}
