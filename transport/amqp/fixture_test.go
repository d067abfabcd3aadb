package amqp

import (
	"bytes"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// testHandler gives each connection one queue. The addresses "hold" (never settles by itself),
// "later" (never answers the attach), "missing" and "endless" behave as named.
type testHandler struct {
	conn      *Conn
	held      chan *Delivery
	queue     [][]byte
	receivers []*Link
}

func (h *testHandler) SignIn(user, password string, done func(bool)) {
	go h.conn.Post(func() { done(user == "user" && password == "secret") })
}

func (h *testHandler) Open(accept func(Offer)) { accept(Offer{}) }

func (h *testHandler) Closed() {}

func (h *testHandler) Attach(link *Link) {
	if link.Target != "guest" {
		h.conn.Account().Trust()
	}
	switch {
	case link.Source == "later":
	case link.Source == "missing":
		link.Detach(Errorf(NotFound, "no such address"))
	case link.PeerReceives:
		h.receivers = append(h.receivers, link)
		link.Produce(&testProducer{handler: h, link: link}, Answer{})
	default:
		link.Consume(h, 4<<20, Answer{})
	}
}

func (h *testHandler) Deliver(delivery *Delivery, payload []byte) {
	switch {
	case delivery.Refusal != nil:
		delivery.Settle(Rejection(delivery.Refusal))
	case delivery.link.Target == "hold":
		h.held <- delivery
	default:
		h.queue = append(h.queue, bytes.Clone(payload))
		for _, link := range h.receivers {
			link.Out.Wake()
		}
		delivery.Settle(State{Outcome: Accepted})
	}
}

type testProducer struct {
	handler *testHandler
	link    *Link
}

var endlessBody = make([]byte, 1<<20)

func (p *testProducer) Credit(uint32) {}
func (p *testProducer) Drain() bool   { return true }

func (p *testProducer) Next(message *Outgoing) bool {
	if p.link.Source == "endless" {
		message.Body, message.Settled = endlessBody, true
		return true
	}
	h := p.handler
	if len(h.queue) == 0 {
		return false
	}
	half := len(h.queue[0]) / 2
	message.Head, message.Body = append(message.Head, h.queue[0][:half]...), h.queue[0][half:]
	h.queue = h.queue[1:]
	return true
}

func (p *testProducer) Settle(settlement *Settlement) {
	if !settlement.Settled {
		p.link.Out.Confirm(settlement.DeliveryID, State{Outcome: settlement.State.Outcome})
	}
}

type fixture struct {
	*Server
	t       testing.TB
	address string
	held    chan *Delivery
}

type failOnLog struct{ t testing.TB }

func (f failOnLog) Write(line []byte) (int, error) {
	f.t.Errorf("logged: %s", line)
	return len(line), nil
}

// start serves until the test ends, and then checks that every budget has come back.
func start(t testing.TB, adjust func(*Limits)) *fixture {
	limits := DefaultLimits()
	if adjust != nil {
		adjust(&limits)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer("test", limits, slog.New(slog.NewTextHandler(failOnLog{t}, nil)))
	f := &fixture{Server: server, t: t, address: listener.Addr().String(), held: make(chan *Delivery, 10_000)}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { server.Serve(socket, func(c *Conn) Handler { return &testHandler{conn: c, held: f.held} }) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
		eventually(t, "the budgets to come back", func() bool {
			return server.pooledBytes() == 0 && server.unsettledBytes.Used() == 0 && server.readAhead.lent.Used() == 0
		})
	})
	return f
}

func (s *Server) pooledBytes() int64 {
	return s.pools.guests.Used() + s.pools.incoming.Used() + s.pools.kept.Used() + s.pools.replies.Used() + s.pools.frames.Used() + s.pools.guestFrames.Used()
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (f *fixture) session(window int, openFields ...any) *amqptest.Peer {
	peer := amqptest.Dial(f.t, f.address)
	peer.Open(openFields...)
	peer.Begin(window)
	return peer
}

func target(address string) amqptest.Described { return amqptest.Composite(wire.Target, address) }

func part(handle, id int, more bool, payload []byte) []byte {
	return amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, handle, id, []byte{}, 0, false, more), payload)
}

func expectRejection(peer *amqptest.Peer, texts ...string) {
	peer.T.Helper()
	descriptor, fields := amqptest.Fields(peer.ExpectSettlement().Fields[4])
	if descriptor != wire.Rejected {
		peer.T.Fatalf("got outcome 0x%x, want rejected", descriptor)
	}
	peer.ExpectError(fields[0], texts...)
}
