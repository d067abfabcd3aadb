package broker

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// revocation is a lone node with a queue, whose client has a sender and a receiver by a key that root can delete.
type revocation struct {
	t            *testing.T
	ctx          context.Context
	broker       *Broker
	root, client *Client
	sender       *Sender
	receiver     *Receiver
	closed       chan *Error
}

var revocationQueue = model.Path{Name: "q"}

func (r *revocation) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func prepareRevocation(t *testing.T) *revocation {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &revocation{t: t, ctx: ctx, closed: make(chan *Error, 2)}
	log := slog.New(slog.DiscardHandler)
	node := newMemoryGroup(t, fsm.SupportedVersion)
	r.broker = New(node, Options{Logger: log})
	r.must(r.broker.Initialize(ctx, model.Premium, "root"))
	r.root, r.client = r.broker.Connect(Peer{}), r.broker.Connect(Peer{})
	r.must(r.root.Credentials.AddKey(ctx, model.RootRuleName, "root"))
	queue := model.Definition{Kind: model.Queue, Path: revocationQueue, Settings: model.DefaultSettings(model.Premium)}
	_, err := r.root.Admin().CreateEntity(ctx, queue)
	r.must(err)
	key := NewKey()
	r.must(r.root.Admin().ChangeAccessRules(ctx, "", func(rules []model.AccessRule) ([]model.AccessRule, error) {
		return append(rules, model.AccessRule{Name: "app", Rights: model.SendRight | model.ListenRight, PrimaryKey: key, SecondaryKey: NewKey()}), nil
	}))
	r.must(r.client.Credentials.AddKey(ctx, "app", key))
	onClosed := func(reason *Error) { r.closed <- reason }
	r.sender, err = r.client.OpenSender(ctx, revocationQueue, SenderOptions{OnClosed: onClosed})
	r.must(err)
	r.receiver, err = r.client.OpenReceiver(ctx, revocationQueue, ReceiverOptions{OnReady: func() {}, OnClosed: onClosed})
	r.must(err)
	r.receiver.SetCredit(1)
	return r
}

func (r *revocation) revoke() {
	r.must(r.root.Admin().ChangeAccessRules(r.ctx, "", func(rules []model.AccessRule) ([]model.AccessRule, error) {
		return slices.DeleteFunc(rules, func(rule model.AccessRule) bool { return rule.Name == "app" }), nil
	}))
}

// revokeAndSend deletes the key, and then has root put a message in the queue.
func (r *revocation) revokeAndSend() {
	r.revoke()
	r.must(r.root.Target(revocationQueue).Send(r.ctx, []*message.Message{{Body: []byte("secret")}}))
	r.must(r.broker.state.barrier(r.ctx))
}

func (r *revocation) expectBothLinksClosed() {
	for range 2 {
		select {
		case reason := <-r.closed:
			if reason.Code != Unauthorized {
				r.t.Errorf("a link was closed with %v", reason)
			}
		case <-r.ctx.Done():
			r.t.Fatal("a link stayed open")
		}
	}
}

func TestLogDoesNotWaitForLinksToBeReviewed(t *testing.T) {
	r := prepareRevocation(t)
	func() {
		// No review can get past this client meanwhile.
		r.client.links.mu.Lock()
		defer r.client.links.mu.Unlock()
		r.revokeAndSend()
	}()
	r.expectBothLinksClosed()
}

func TestRevokedLinkIsUselessBeforeItsReview(t *testing.T) {
	r := prepareRevocation(t)
	for stopped := false; !stopped; time.Sleep(time.Millisecond) {
		// A reviewer that seems to be running is never started.
		r.broker.reviewer.mu.Lock()
		stopped = !r.broker.reviewer.running
		r.broker.reviewer.running = true
		r.broker.reviewer.mu.Unlock()
	}
	r.revokeAndSend()
	if r.receiver.Next(new(Delivery)) {
		t.Error("a revoked receiver got a message")
	}
	answer := make(chan error, 1)
	r.sender.Send([]*message.Message{{}}, func(err error) { answer <- err })
	if err := <-answer; !HasCode(err, Unauthorized) {
		t.Errorf("a revoked sender's message gave %v", err)
	}
	r.expectBothLinksClosed()
}

// lateObserver is an applier that loses the processor between answering a revocation and announcing it.
type lateObserver struct {
	Observer
	resume chan struct{}
}

func (o lateObserver) Applied(s Stream, effects *fsm.Effects) {
	if effects.AccessChanged {
		<-o.resume
	}
	o.Observer.Applied(s, effects)
}

func TestRevokedLinkIsUselessOnceTheRevocationIsAnswered(t *testing.T) {
	r := prepareRevocation(t)
	group, resume := r.broker.group.(*memoryGroup), make(chan struct{})
	group.applying.Lock()
	group.observers[0] = lateObserver{group.observers[0], resume}
	group.applying.Unlock()
	// A link's first use checks it in any case.
	answer := make(chan error, 1)
	r.sender.Send([]*message.Message{{}}, func(err error) { answer <- err })
	r.must(<-answer)
	r.revoke()
	r.sender.Send([]*message.Message{{}}, func(err error) { answer <- err })
	close(resume)
	if err := <-answer; !HasCode(err, Unauthorized) {
		t.Errorf("a revoked sender's message gave %v", err)
	}
}
