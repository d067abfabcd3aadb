package servicebus

import (
	"sync/atomic"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

// countdown calls done once finish has been called for itself and for each add. Any goroutine may call finish.
type countdown struct {
	left atomic.Int64
	done func()
}

func newCountdown(done func()) *countdown {
	c := &countdown{done: done}
	c.add()
	return c
}

func (c *countdown) add() { c.left.Add(1) }

// finish drops the error. A message that could not be settled comes back when its lock ends.
func (c *countdown) finish(error) {
	if c.left.Add(-1) == 0 {
		c.done()
	}
}

// followDefaultOutcome must come before the attach is answered. Azure's SDKs name no default outcome, so their locks outlive the link.
func (l *receiverLink) followDefaultOutcome() {
	if l.defaultOutcome = l.link.Terminus.DefaultOutcome; l.defaultOutcome.Outcome != amqp.NoOutcome {
		l.link.Out.OnUnsettled = l.settleWhatIsLeft
	} else if l.keepsLocks() {
		// A message that the client forgets would otherwise stay locked for as long as the link is open.
		l.defaultOutcome = amqp.State{Outcome: amqp.Modified, DeliveryFailed: true}
	}
}

// keepsLocks reports whether the link's locks never run out by themselves. Those of a session end with the session's.
func (l *receiverLink) keepsLocks() bool {
	_, _, holdsSession := l.receiver.Session()
	return l.jms && !holdsSession
}

// abandonIfRefused is for an outcome that the broker may refuse although the lock stands, such as rejecting a dead letter.
// The client can give no second outcome, so a lock that is kept would hide the message from everyone.
func (l *receiverLink) abandonIfRefused(token model.LockToken, done func(error)) func(error) {
	return func(err error) {
		if err != nil {
			l.receiver.Settle(broker.Settlement{Token: token, Disposition: model.Abandon}, nil)
		}
		done(err)
	}
}

// settleByDefault settles a message to which the client can no longer give an outcome, if its source has a default one.
func (l *receiverLink) settleByDefault(token model.LockToken, settling *countdown) {
	disposition := l.dispositionOf(&l.defaultOutcome)
	switch {
	case l.defaultOutcome.Outcome == amqp.NoOutcome:
		return
	case disposition == model.Abandon && !l.defaultOutcome.DeliveryFailed:
		disposition = model.Release
	}
	settling.add()
	l.receiver.Settle(broker.Settlement{Token: token, Disposition: disposition}, settling.finish)
}

func (l *receiverLink) settleWhatIsLeft(deliveries []amqp.Unsettled, ending amqp.Ending) {
	// It is no fault of a message if the server ends the link. And before JMS closes anything, it
	// settles all that the application has seen, so the rest was only prefetched.
	releases := ending == amqp.ByServer || l.closing != nil || ending == amqp.ByPeer && l.amqp.Product() == jmsProduct
	// The messages must not go back to this link.
	l.receiver.SetCredit(0)
	settling := newCountdown(l.link.DelayDetach())
	abandons := l.dispositionOf(&l.defaultOutcome) == model.Abandon
	for i, delivery := range deliveries {
		// A consumer that crashes on one message, again and again, must not take all that it has prefetched to the dead letters.
		// The one to blame is the oldest, unless the client works in transactions: it is then in one of those.
		spared := abandons && (i > 0 || l.transacted)
		switch token := swapGUID(delivery.Tag); {
		case l.enlisted[deliveryKey{l.link, delivery.DeliveryID}] != nil:
			// Its transaction can still commit.
		case releases || delivery.Partial || spared && l.receiver.IsLastDelivery(token):
			settling.add()
			l.receiver.Settle(broker.Settlement{Token: token, Disposition: model.Release}, settling.finish)
		default:
			l.settleByDefault(token, settling)
		}
	}
	settling.finish(nil)
}

// checkSize is broker.ReceiverOptions.Check for a client that has stated its largest message.
func (l *receiverLink) checkSize(delivery *broker.Delivery) *broker.Error {
	adapted := *delivery
	l.decoder.adapt(&adapted.Message)
	head, tail := encodeMessage(nil, &adapted.Message, adapted.BodyLen(), &adapted.Envelope)
	if err := l.link.CheckSize(len(head) + adapted.BodyLen() + len(tail)); err != nil {
		return model.Errorf(broker.MessageTooLarge, "%s Its sequence number is %d, and this counts as a delivery.", err.Description, delivery.Sequence)
	}
	return nil
}
