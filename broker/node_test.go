package broker

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

const rootKey = "key"

// node is a broker on a memoryGroup, and a client with every right.
type node struct {
	*Client
	t     *testing.T
	ctx   context.Context
	group *memoryGroup
	log   *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func startNode(t *testing.T, queues ...string) node {
	return startNodeAt(t, fsm.SupportedVersion, queues...)
}

func startNodeAt(t *testing.T, version uint32, queues ...string) node {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	n := node{t: t, ctx: ctx, group: newMemoryGroup(t, version), log: new(logBuffer)}
	b := New(n.group, Options{Logger: slog.New(slog.NewTextHandler(n.log, nil))})
	n.must(b.Initialize(ctx, model.Premium, rootKey))
	n.Client = b.Connect(Peer{})
	n.must(n.Credentials.AddKey(ctx, model.RootRuleName, rootKey))
	for _, name := range queues {
		n.create(model.Queue, name, nil)
	}
	return n
}

// connect makes another client with every right.
func (n node) connect() *Client {
	client := n.broker.Connect(Peer{})
	n.must(client.Credentials.AddKey(n.ctx, model.RootRuleName, rootKey))
	return client
}

func (n node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) expectCode(err error, code model.Code) {
	n.t.Helper()
	if !HasCode(err, code) {
		n.t.Fatalf("got %v, want a refusal with the code %s", err, code)
	}
}

func (n node) until(what string, condition func() bool) {
	n.t.Helper()
	for !condition() {
		if !pause(n.ctx) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// sync returns when all that was submitted has been applied, and its effects have been passed on.
func (n node) sync() { n.group.step() }

func (n node) create(kind model.Kind, path string, change func(*model.Settings)) {
	n.t.Helper()
	definition := model.Definition{Kind: kind, Path: model.ParsePath(path), Settings: model.DefaultSettings(model.Premium)}
	if change != nil {
		change(&definition.Settings)
	}
	_, err := n.Admin().CreateEntity(n.ctx, definition)
	n.must(err)
}

func messagesOf(bodies ...string) (messages []*message.Message) {
	for _, body := range bodies {
		messages = append(messages, &message.Message{Body: []byte(body)})
	}
	return messages
}

func (n node) send(path string, bodies ...string) {
	n.t.Helper()
	n.must(n.Target(model.ParsePath(path)).Send(n.ctx, messagesOf(bodies...)))
}

func (n node) sender(path string) *Sender {
	n.t.Helper()
	s, err := n.OpenSender(n.ctx, model.ParsePath(path), SenderOptions{})
	n.must(err)
	return s
}

func (n node) bodyOf(d *Delivery) string {
	n.t.Helper()
	if d.Stream == nil {
		return string(d.Body)
	}
	defer d.Stream.Close()
	body, err := io.ReadAll(d.Stream)
	n.must(err)
	return string(body)
}

// expectMessages compares what a peek shows.
func (n node) expectMessages(path string, want ...string) {
	n.t.Helper()
	page, err := n.Source(model.ParsePath(path)).Peek(n.ctx, PeekQuery{Most: 100})
	n.must(err)
	defer page.Close()
	var got []string
	for _, d := range page.Messages {
		got = append(got, n.bodyOf(d))
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("%s has %.20q, want %.20q", path, got, want)
	}
}

// testReceiver is a Receiver with its callbacks as channels.
type testReceiver struct {
	*Receiver
	node   node
	ready  chan struct{}
	closed chan *Error
}

func (n node) open(path string, options ReceiverOptions, credit int) *testReceiver {
	n.t.Helper()
	r := &testReceiver{node: n, ready: make(chan struct{}, 1), closed: make(chan *Error, 1)}
	options.OnClosed = func(reason *Error) { r.closed <- reason }
	options.OnReady = func() {
		select {
		case r.ready <- struct{}{}:
		default:
		}
	}
	var err error
	r.Receiver, err = n.OpenReceiver(n.ctx, model.ParsePath(path), options)
	n.must(err)
	r.SetCredit(credit)
	return r
}

// whenReady tries again only after OnReady, as a transport does, so a missing wake-up fails the test.
func (r *testReceiver) whenReady(try func() bool) {
	for !try() {
		select {
		case <-r.ready:
		case <-r.node.ctx.Done():
			r.node.t.Error("the receiver was not woken")
			return
		}
	}
}

func (r *testReceiver) await() *Delivery {
	d := new(Delivery)
	r.whenReady(func() bool { return r.Next(d) })
	return d
}

// expect waits for messages with these bodies, and returns the last.
func (r *testReceiver) expect(bodies ...string) (last *Delivery) {
	r.node.t.Helper()
	for _, want := range bodies {
		last = r.await()
		if got := r.node.bodyOf(last); got != want {
			r.node.t.Fatalf("received %.20q, want %.20q", got, want)
		}
	}
	return last
}

func (r *testReceiver) expectNothing() {
	r.node.t.Helper()
	if d := new(Delivery); r.Next(d) {
		r.node.t.Fatalf("received %q", d.Body)
	}
}

func (r *testReceiver) expectLocks(want int) {
	r.node.t.Helper()
	r.node.sync()
	if got := r.locks(); got != want {
		r.node.t.Fatalf("the receiver has %d locks, want %d", got, want)
	}
}

func (r *testReceiver) expectClosed(code model.Code) {
	r.node.t.Helper()
	select {
	case reason := <-r.closed:
		r.node.expectCode(reason, code)
	case <-r.node.ctx.Done():
		r.node.t.Fatal("the receiver stayed open")
	}
}

func (r *testReceiver) complete(d *Delivery) error {
	done := make(chan error, 1)
	r.Settle(Settlement{Token: d.Token, Disposition: model.Complete}, func(err error) { done <- err })
	return <-done
}
