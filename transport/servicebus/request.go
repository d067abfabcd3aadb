package servicebus

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

// maxReplyLinks bounds the links among which each request looks for its own. SDKs have one.
const maxReplyLinks = 1000

// requestBytes is what a request needs besides its payload, most of it for its goroutine.
const requestBytes = 8 << 10

// replyKey finds the links on which a node can reply. Addresses alone do not
// tell them apart: some SDKs give none, and others the same one to every link.
type replyKey struct {
	session *amqp.Session
	node    string
}

// requestLink takes the requests to $cbs or to one entity's $management.
type requestLink struct {
	*connection
	key        replyKey
	entity     model.Path
	operations map[string]operation
}

// request is one request being served. Its methods run on a goroutine of their own, and may wait.
type request struct {
	client     *broker.Client
	decoder    decoder
	entity     model.Path
	properties wire.Value
	body       wire.Value
	// transaction is nil unless the request is part of one.
	transaction *broker.Transaction
	// associated is the link that the request names.
	associated broker.NamedLink

	// invalid is the first fault found in the body.
	invalid error
	// reply takes the keys and values of the reply's body.
	reply  wire.Encoder
	status int32
	// answer has what the reply returns from the store, and gaps the places of the bodies that it streams.
	answer *broker.Answer
	gaps   []gap
}

// operation is what a request can ask for.
type operation struct {
	run func(*request, context.Context) error
	// bulky marks one whose reply can be large: message bodies, session state or a listing.
	bulky bool
}

func (c *connection) attachTokenNode(link *amqp.Link) {
	if !link.PeerReceives {
		if c.tokenLink != nil && !c.tokenLink.Ended() {
			link.Detach(amqp.Errorf(amqp.NotAllowed, "A link to $cbs is open on this connection already."))
			return
		}
		c.tokenLink = link
	}
	c.prepareNode(link, tokenNode, model.Path{}, tokenOperations, maxControlMessageSize)()
}

func (c *connection) attachManagementNode(link *amqp.Link, entity model.Path) {
	// A request may hold a message or a session's state of the largest size.
	maxSize := c.server.broker.Tier().MaxMessageBytes() + maxControlMessageSize
	accept := c.prepareNode(link, strings.ToLower(entity.String())+"/"+managementNode, entity, managementOperations, maxSize)
	// The link gives no right, since each request is checked. An SDK opens two of them with every sender and receiver, so they cost no commit.
	c.openLink(link, operationTimeout, func(ctx context.Context) error { return c.client.FindWithBarrierIfRefused(ctx, entity) }, accept)
}

// prepareNode returns what accepts the link. A reply link is known from now on, since its first request may overtake that.
func (c *connection) prepareNode(link *amqp.Link, node string, entity model.Path, operations map[string]operation, maxSize int) (accept func()) {
	key := replyKey{link.Session(), node}
	if !link.PeerReceives {
		return func() { link.Consume(&requestLink{c, key, entity, operations}, maxSize, amqp.Answer{}) }
	}
	if len(c.replyLinks[key]) == maxReplyLinks {
		return func() {
			link.Detach(amqp.Errorf(amqp.ResourceLimitExceeded, "The limit of %d links from %s in one session is reached.", maxReplyLinks, node))
		}
	}
	replies := &replyLink{conn: c.amqp, link: link}
	c.replyLinks[key] = append(c.replyLinks[key], replies)
	address := replyAddress{node, link.Target}
	c.replyAddresses[address] = replies
	onDetach(link, func() {
		replies.discard()
		if c.replyAddresses[address] == replies {
			delete(c.replyAddresses, address)
		}
		if c.replyLinks[key] = slices.DeleteFunc(c.replyLinks[key], func(l *replyLink) bool { return l == replies }); len(c.replyLinks[key]) == 0 {
			delete(c.replyLinks, key)
		}
	})
	return func() { link.Produce(replies, amqp.Answer{}) }
}

func (l *requestLink) findReplyLink(replyTo string) *replyLink {
	candidates := l.replyLinks[l.key]
	if len(candidates) == 0 {
		return l.replyAddresses[replyAddress{l.key.node, replyTo}]
	}
	at := slices.IndexFunc(candidates, func(r *replyLink) bool { return r.link.Target == replyTo })
	if at < 0 {
		at = slices.IndexFunc(candidates, func(r *replyLink) bool { return r.link.Name == replyTo })
	}
	return candidates[max(at, 0)]
}

// splitDelivery is split for a delivery that holds a request.
func (s *sections) splitDelivery(delivery *amqp.Delivery, payload []byte) error {
	if delivery.Refusal != nil {
		return discarded(delivery.Refusal)
	}
	if err := s.split(payload); err != nil {
		return malformed("request", err)
	}
	return nil
}

// Deliver implements amqp.Consumer. A request is settled only with its reply, so that credit bounds those being served.
func (l *requestLink) Deliver(delivery *amqp.Delivery, payload []byte) {
	if l.ignores(delivery) {
		return
	}
	if !delivery.KeepPayload() {
		payload = bytes.Clone(payload)
	}
	var parts sections
	if err := parts.splitDelivery(delivery, payload); err != nil {
		delivery.Settle(outcome(err))
		return
	}
	fields := parts.properties.Items()
	messageID := fields.Next()
	fields.Skip(3)
	replies := l.findReplyLink(textValue(fields.Next()).Text)
	if replies == nil {
		delivery.Settle(outcome(model.Errorf(model.NotAllowed, "There is no link to reply on: attach a receiver to %s first, in the same session or with the reply-to as its target.", l.key.node)))
		return
	}
	r := &request{client: l.client, decoder: l.decoder, entity: l.entity, properties: parts.applicationProperties, body: parts.firstBody, status: http.StatusOK}
	finish := func(err error) {
		if !l.amqp.Account().Trusted() && l.client.Credentials.Authenticated() {
			l.amqp.Account().Trust()
		}
		delivery.Settle(amqp.State{Outcome: amqp.Accepted, Transactional: r.transaction != nil, TransactionID: delivery.TransactionID})
		// Posting keeps the reply behind the settlement.
		l.amqp.Post(func() { replies.add(r.encodeReply(messageID, err)) })
		l.pending.Add(-1)
	}
	delivery.Charge(requestBytes)
	l.pending.Add(1)
	if op, err := l.prepare(r, delivery); err != nil {
		finish(err)
	} else {
		// A request that has arrived is served even if the connection goes, as a send is.
		l.call(context.Background(), r.timeout(), func(ctx context.Context) error {
			err := l.serve(ctx, op, r)
			// This cannot be left to finish, which does not run while the peer reads nothing.
			if r.answer != nil {
				r.answer.OnStalled(replies.giveUp)
			}
			return err
		}, finish)
	}
}

func (l *requestLink) prepare(r *request, delivery *amqp.Delivery) (operation, error) {
	name := textValue(r.properties.Get("operation")).Text
	op, known := l.operations[name]
	if !known {
		return op, model.Errorf(notImplemented, "The operation %.100q is not supported on this node.", name)
	}
	linkName := textValue(r.properties.Get("associated-link-name")).Text
	r.associated.Named = linkName != ""
	if holder := l.sessionReceivers[linkName]; holder != nil && strings.EqualFold(holder.Path().String(), l.entity.String()) {
		r.associated.Receiver = holder
	}
	if delivery.Transactional {
		t, err := l.findTransaction(delivery.TransactionID)
		if err != nil {
			return op, err
		}
		r.transaction = t.Transaction
	}
	return op, nil
}

// timeout is the client's own, within reason: Go's SDK sends whatever is left of its caller's deadline.
func (r *request) timeout() time.Duration {
	for _, key := range []string{"com.microsoft:server-timeout", "server-timeout"} {
		if milliseconds, ok := r.properties.Get(key).Int(); ok {
			return max(time.Duration(min(milliseconds, operationTimeout.Milliseconds()))*time.Millisecond, 5*time.Second)
		}
	}
	return operationTimeout
}

// serve may wait.
func (c *connection) serve(ctx context.Context, op operation, r *request) error {
	if op.bulky && r.client.Credentials.CheckLocally(r.entity, model.ListenRight) == nil {
		leave, err := c.bulky.enter(ctx)
		if err != nil {
			return err
		}
		defer leave()
		if err := c.amqp.Account().RoomForReplies(); err != nil {
			return model.Errorf(broker.Busy, "Replies are not being read. %s Try again.", err.Description)
		}
	}
	r.reply.Describe(wire.AMQPValue)
	body := r.reply.Map()
	err := op.run(r, ctx)
	r.reply.End(body)
	if r.transaction != nil && r.invalid != nil {
		r.transaction.Rollback()
	}
	return err
}

// encodeReply spells the status both ways, since SDKs differ, and $cbs differs from $management.
func (r *request) encodeReply(messageID wire.Value, err error) *reply {
	result, description := translation{status: r.status}, http.StatusText(int(r.status))
	if err != nil {
		result, description = translate(err)
		r.answer.Close()
		r.reply, r.answer, r.gaps = wire.Encoder{}, nil, nil
		r.reply.Describe(wire.AMQPValue)
		r.reply.End(r.reply.Map())
	}
	var e wire.Encoder
	fields := e.Composite(wire.Properties)
	e.Nulls(5)
	e.Value(messageID)
	e.Nulls(7)
	e.End(fields)
	e.Describe(wire.ApplicationProperties)
	entries := e.Map()
	for _, keys := range [...][2]string{{"statusCode", "statusDescription"}, {"status-code", "status-description"}} {
		e.String(keys[0])
		e.Int(result.status)
		e.String(keys[1])
		e.String(strings.ToValidUTF8(description, "?"))
	}
	if err != nil {
		// Every SDK reads this spelling. Given "error-condition" too, Python's drops the description of a refused token.
		e.String("errorCondition")
		e.Symbol(result.condition)
	}
	e.End(entries)
	encoded := &reply{head: e.Buffer, body: r.reply.Buffer, gaps: r.gaps, answer: r.answer, left: len(r.reply.Buffer)}
	for _, g := range r.gaps {
		encoded.left += g.body.Len()
	}
	return encoded
}

var tokenOperations = map[string]operation{"put-token": {run: (*request).putToken}}

func (r *request) putToken(ctx context.Context) error {
	audience := textValue(r.properties.Get("name"))
	if audience.IsNull() {
		return malformed("request", errors.New("it has no name, which is the resource that the token is for"))
	}
	if err := r.client.Credentials.AddToken(ctx, audience.Text, textValue(r.body).Text); err != nil {
		return err
	}
	// Go's SDK knows a missing entity only by a 404 here, and always presents a token for $management too.
	// The entity's own token is taken, so that other SDKs get the more exact refusal of their attach.
	if entity, isManagement := cutManagement(pathOf(audience.Text)); isManagement && entity != "" {
		if err := r.client.FindWithBarrierIfRefused(ctx, model.ParsePath(entity)); broker.HasCode(err, model.NotFound) {
			return err
		}
	}
	return nil
}
