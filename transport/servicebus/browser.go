package servicebus

import (
	"context"
	"math"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

// copyMode is the distribution mode of a link that browses.
const copyMode = "copy"

// browserLink is a link on which a client is shown an entity's messages.
type browserLink struct {
	*connection
	link    *amqp.Link
	browser *broker.Browser
}

func (c *connection) attachBrowser(link *amqp.Link, path model.Path, selector string) {
	if asksForSession(link.Filter) {
		link.Detach(unsupported("A link that browses is shown every session, and cannot name one. Give it the selector JMSXGroupID = 'NAME'."))
		return
	}
	l := &browserLink{connection: c, link: link}
	options := broker.BrowserOptions{Selector: selector, OnReady: link.Out.Wake, OnClosed: c.detacher(link)}
	c.openLink(link, operationTimeout, func(ctx context.Context) (err error) {
		l.browser, err = c.client.OpenBrowser(ctx, path, options)
		return err
	}, func() {
		if link.Ended() {
			l.browser.Close()
			return
		}
		onDetach(link, l.browser.Close)
		link.Produce(l, amqp.Answer{DistributionMode: copyMode, Filter: selectorAnswer(link)})
	})
}

// Credit implements amqp.Producer.
func (l *browserLink) Credit(credit uint32) { l.browser.SetCredit(int(min(credit, math.MaxInt32))) }

// Drain implements amqp.Producer.
func (l *browserLink) Drain() bool { return l.browser.Drain() }

// Next implements amqp.Producer.
func (l *browserLink) Next(out *amqp.Outgoing) bool {
	return l.handOver(l.link, out, l.browser.Next(&l.outgoing))
}

// Settle implements amqp.Producer. An outcome concerns only the client's own copy.
func (l *browserLink) Settle(s *amqp.Settlement) {
	if !s.Settled {
		l.link.Out.Confirm(s.DeliveryID, answerTo(s))
	}
}
