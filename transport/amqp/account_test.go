package amqp

import (
	"testing"
	"time"

	"raftbus/cluster/memory/fairshare"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const partSize = 60_000

// sendParts sends parts of one message, and with last the final one.
func sendParts(peer *amqptest.Peer, id, count int, last bool) {
	for i := range count {
		peer.Write(part(0, id, !last || i < count-1, make([]byte, partSize)))
	}
}

func expectAccepted(peer *amqptest.Peer) {
	peer.T.Helper()
	if outcome, fields := amqptest.Fields(peer.ExpectSettlement().Fields[4]); outcome != wire.Accepted {
		peer.T.Fatalf("the message was refused: %s", amqptest.ErrorText(fields[0]))
	}
}

func TestHalfSentMessagesCannotStopAnotherClient(t *testing.T) {
	t.Parallel()
	pool := fairshare.NewPool(8 << 20)
	f := start(t, func(l *Limits) { l.Incoming = pool })
	var stalled []*amqptest.Peer
	for range 20 {
		peer := f.session(10)
		peer.AttachSender(0, target("q"))
		sendParts(peer, 0, 10, false)
		peer.Sync()
		stalled = append(stalled, peer)
	}
	if used := pool.Used(); used < pool.Limit()*3/4 {
		t.Fatalf("the stalled clients hold only %d bytes", used)
	}
	time.Sleep(fairshare.Grace)

	quiet := f.session(10)
	quiet.AttachSender(0, target("q"))
	sendParts(quiet, 0, 17, true)
	expectAccepted(quiet)
	eventually(t, "the pool to be within its limit", func() bool { return pool.Used() <= pool.Limit() })
	sendParts(stalled[0], 0, 1, true)
	expectRejection(stalled[0], "8388608 bytes held for all connections")
}

func TestUnansweredSendsOfOthersDoNotPauseAQuietClient(t *testing.T) {
	f := start(t, func(l *Limits) { l.UnsettledBytes = partSize })
	greedy, quiet := f.session(10), f.session(10)
	greedy.AttachSender(0, target("hold"))
	quiet.AttachSender(0, target("hold"))
	var held []*Delivery
	for id := range 2 {
		greedy.Transfer(0, id, nil, make([]byte, partSize))
		held = append(held, <-f.held)
	}
	for id := range 10 {
		quiet.Transfer(0, id, nil, []byte("small"))
	}
	quiet.Sync()
	for range 10 {
		held = append(held, <-f.held)
	}
	for _, delivery := range held {
		delivery.Settle(State{Outcome: Accepted})
	}
}

// attachUntilRefused returns how many links a new connection got.
func attachUntilRefused(f *fixture, address string) (links int) {
	peer := f.session(10)
	for ; ; links++ {
		peer.Send(0, wire.Attach, "link", links, false, nil, nil, amqptest.Composite(wire.Source), target(address))
		if peer.Expect(wire.Attach).Fields[5].IsNull() {
			peer.ExpectError(peer.Expect(wire.Detach).Fields[2], ResourceLimitExceeded, "no memory for another link")
			return links
		}
		peer.Expect(wire.Flow)
	}
}

func TestLinksAreBoundedOverAllConnections(t *testing.T) {
	const kept, guests, floorLinks = 1 << 20, 16 << 10, fairshare.Floor/linkBytes - 1
	f := start(t, func(l *Limits) { l.KeptBytes, l.GuestBytes = kept, guests })
	attachUntilRefused(f, "guest")
	if links := attachUntilRefused(f, "guest"); links < floorLinks || links > floorLinks+1 {
		t.Errorf("a second guest got %d links", links)
	}
	if links := attachUntilRefused(f, "q"); links < kept/linkBytes || links > kept/linkBytes+floorLinks+1 {
		t.Errorf("a trusted connection got %d links", links)
	}
	if links := attachUntilRefused(f, "q"); links < floorLinks || links > floorLinks+1 {
		t.Errorf("a second trusted connection got %d links", links)
	}
}

func TestUnsettledDeliveriesAreBoundedOverAllConnections(t *testing.T) {
	peer := start(t, func(l *Limits) { l.KeptBytes = 0 }).session(1 << 20)
	const allowed = fairshare.Floor / outgoingBytes
	peer.AttachSender(0, target("q"))
	// Before the sends, since new credit for them could come between an attach and its answer.
	peer.AttachReceiver(1, "q")
	for id := range allowed + 1 {
		peer.Write(amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 0, id, []byte{}, 0, true), []byte("m")))
	}
	peer.Credit(1, 0, 2*allowed, false)
	delivered := 0
	frame := peer.Read()
	for ; frame.Performative != wire.Detach; frame = peer.Read() {
		if frame.Performative == wire.Transfer {
			delivered++
		}
	}
	if peer.ExpectError(frame.Fields[2], "no memory", "unsettled deliveries"); delivered != allowed {
		t.Fatalf("%d messages were delivered, want %d", delivered, allowed)
	}
}
