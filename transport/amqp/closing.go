package amqp

import "time"

// closing is the state of a link that ends once its incoming deliveries have been answered.
type closing struct {
	reason *Error
	timer  *time.Timer
	// last holds the outcomes that were given with SettleLast, and wait for the others.
	last []event
}

// DetachWhenAnswered is Detach, after the peer has heard the outcome of every message that the consumer has taken.
// A peer that lost the link first would have to send those again, although they may have been stored.
// Messages that arrive meanwhile are refused with err. After patience the link ends anyway.
func (l *Link) DetachWhenAnswered(err *Error, patience time.Duration) {
	if l.Ended() || l.in.closing.reason != nil {
		return
	}
	l.in.closing.reason = err
	l.in.finishClosing()
	if !l.Ended() {
		l.in.closing.timer = l.session.conn.After(patience, func() {
			l.in.writeLastOutcomes()
			l.Detach(err)
		})
	}
}

// SettleLast is Settle for a refusal on which the peer may drop the link. It is kept back until the
// link's other deliveries have their outcomes, which the peer would otherwise never hear.
func (d *Delivery) SettleLast(state State) { d.settle(eventSettleLast, state) }

// finishClosing does what was waiting for the consumer, if that has no delivery left to settle.
func (in *inbound) finishClosing() {
	withConsumer := int(in.unsettledCount) - len(in.closing.last)
	if in.arriving != nil {
		withConsumer--
	}
	if withConsumer > 0 {
		return
	}
	in.writeLastOutcomes()
	if in.closing.reason != nil {
		in.link.Detach(in.closing.reason)
	}
}

func (in *inbound) writeLastOutcomes() {
	last := in.closing.last
	in.closing.last = nil
	for i := range last {
		in.writeOutcome(&last[i])
	}
}

func (c *closing) stop() {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.last = nil
}
