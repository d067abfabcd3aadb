package servicebus

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

// connection is the amqp.Handler of one client.
type connection struct {
	server *Server
	amqp   *amqp.Conn
	client *broker.Client
	// decoder and jms are set when the client opens.
	decoder decoder
	jms     jmsSettings
	// turnedAway is why a client that has passed SASL may not open the connection.
	turnedAway *amqp.Error
	// ctx ends with the connection.
	ctx    context.Context
	cancel context.CancelFunc

	links map[*amqp.Link]struct{}
	// sessionReceivers is by link name, which is how a request says what link it belongs to.
	sessionReceivers map[string]*broker.Receiver
	replyLinks       map[replyKey][]*replyLink
	replyAddresses   map[replyAddress]*replyLink
	tokenLink        *amqp.Link
	transactions     map[string]*transaction
	// enlisted has the deliveries that have an outcome in a transaction which has not ended.
	enlisted map[deliveryKey]*enlistment

	bulky bulkyLine
	// pending counts what the broker has been asked and has not answered. Any goroutine may change it.
	pending atomic.Int64
	// closing is why the connection is about to end, or nil. New sends and requests then wait in ignored, undone.
	closing *amqp.Error
	ignored []*amqp.Delivery
	leaving bool

	// incoming, which only the goroutine that reads may use, and outgoing save an allocation for each message.
	incoming message.Message
	outgoing broker.Delivery
}

func newConnection(s *Server, conn *amqp.Conn) *connection {
	ctx, cancel := context.WithCancel(context.Background())
	return &connection{
		server: s, amqp: conn, ctx: ctx, cancel: cancel, bulky: s.bulky.newLine(),
		client: s.broker.Connect(peerOf(conn)),
		links:  map[*amqp.Link]struct{}{}, sessionReceivers: map[string]*broker.Receiver{},
		replyLinks: map[replyKey][]*replyLink{}, replyAddresses: map[replyAddress]*replyLink{},
		transactions: map[string]*transaction{}, enlisted: map[deliveryKey]*enlistment{},
	}
}

// call runs work, which may wait, on a goroutine of its own, and then runs done as handler code.
func (c *connection) call(parent context.Context, timeout time.Duration, work func(context.Context) error, done func(error)) {
	go func() {
		ctx, cancel := context.WithTimeout(parent, timeout)
		defer cancel()
		err := work(ctx)
		c.amqp.Post(func() { done(err) })
	}()
}

// Attach implements amqp.Handler.
func (c *connection) Attach(link *amqp.Link) {
	c.links[link] = struct{}{}
	link.OnDetach = func() { delete(c.links, link) }
	if c.amqp.Product() == pythonProduct {
		// Its receivers state 1 MiB, take any size, and give their users no way to state more.
		link.MaxMessageSize = 0
	}
	address := link.Target
	if link.PeerReceives {
		address = link.Source
	}
	path := pathOf(address)
	if err := checkTerminus(link, model.ParsePath(path)); err != nil {
		link.Detach(err)
		return
	}
	switch entity, isManagement := cutManagement(path); {
	case c.leaving:
		// The close that follows is answer enough, and a refusal would use up one of the client's retries.
	case link.Coordinator && !link.PeerReceives:
		c.attachCoordinator(link)
	case link.Terminus.Dynamic:
		c.attachDynamic(link)
	case link.Terminus.Absent && link.PeerReceives:
		c.attachUnsubscriber(link)
	case strings.EqualFold(path, tokenNode):
		c.attachTokenNode(link)
	case isManagement:
		c.attachManagementNode(link, model.ParsePath(entity))
	case address == "" && !link.PeerReceives:
		c.attachRelay(link)
	case path == "":
		link.Detach(amqp.Errorf(amqp.NotAllowed, "A link needs the path of a queue, topic or subscription as its address."))
	default:
		c.attachEntity(link, model.ParsePath(path))
	}
}

// onDetach adds to what is done when a link ends.
func onDetach(link *amqp.Link, work func()) {
	earlier := link.OnDetach
	link.OnDetach = func() {
		earlier()
		work()
	}
}

// openLink asks the broker for what a link needs, and gives up if the link ends first.
// It refuses the link if open fails, and otherwise calls opened, even if the link has ended.
func (c *connection) openLink(link *amqp.Link, timeout time.Duration, open func(context.Context) error, opened func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	onDetach(link, cancel)
	c.call(ctx, timeout, open, func(err error) {
		cancel()
		if err != nil {
			c.endLink(link, refusal(err))
		} else {
			opened()
		}
	})
}

// detacher makes the callback by which the broker ends a link, from any goroutine.
func (c *connection) detacher(link *amqp.Link) func(*broker.Error) {
	return func(reason *broker.Error) {
		c.amqp.Post(func() { c.endLink(link, detachment(reason)) })
	}
}

// Closed implements amqp.Handler.
func (c *connection) Closed() {
	c.cancel()
	c.dropIgnored()
	c.client.Close()
	c.server.remove(c)
}
