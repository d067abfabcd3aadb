package amqp

import (
	"bytes"
	"testing"
	"time"

	"raftbus/cluster/memory/fairshare"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func (f *fixture) sender(address string) *amqptest.Peer {
	peer := f.session(10)
	peer.AttachSender(0, target(address))
	return peer
}

func TestQuietConnectionsLeaveBuffersForBusyOnes(t *testing.T) {
	t.Parallel()
	f := start(t, func(l *Limits) { l.ReadAheadBytes = 4 * readAheadSize })
	for range 10 {
		peer := f.sender("q")
		peer.Transfer(0, 0, nil, make([]byte, 3*idleReadSize))
		expectAccepted(peer)
	}
	eventually(t, "half of the buffers to be free", func() bool { return f.readAhead.lent.Used() <= 2 })
}

func TestFramesOfEverySizeArriveWithNoBufferToBorrow(t *testing.T) {
	t.Parallel()
	peer := start(t, func(l *Limits) { l.ReadAheadBytes = 0 }).sender("q")
	var bodies [][]byte
	var frames []byte
	head := len(part(0, 1, false, nil))
	for id, size := range []int{1, idleReadSize - head - 1, idleReadSize - head, idleReadSize - head + 1, 5, partSize, partSize, 7} {
		bodies = append(bodies, bytes.Repeat([]byte{byte(id)}, size))
		frames = append(frames, part(0, id, false, bodies[id])...)
	}
	peer.Write(frames)
	for last := -1; last < len(bodies)-1; {
		last = peer.Expect(wire.Disposition).Int(2)
	}
	peer.AttachReceiver(1, "q")
	peer.Credit(1, 0, len(bodies), false)
	for id, want := range bodies {
		if got := peer.Expect(wire.Transfer).Payload; !bytes.Equal(got, want) {
			t.Fatalf("message %d came back changed, with %d bytes for %d", id, len(got), len(want))
		}
	}
}

func TestHalfSentFramesAreBoundedAndCannotStopAnotherClient(t *testing.T) {
	t.Parallel()
	const frameBytes = 256 << 10
	f := start(t, func(l *Limits) { l.ReadAheadBytes, l.FrameBytes = 0, frameBytes })
	stall := func() *amqptest.Peer {
		peer := f.sender("q")
		peer.Write(part(0, 0, false, make([]byte, partSize))[:partSize/2])
		return peer
	}
	// Beside the pool there is 1 MiB for floors, so these fit, and the rest do not.
	var first []*amqptest.Peer
	for range 18 {
		first = append(first, stall())
	}
	eventually(t, "the frames to be charged", func() bool { return f.pools.frames.Used() > 0 })
	for range 22 {
		stall()
	}
	quiet := f.sender("q")
	quiet.Transfer(0, 0, nil, make([]byte, partSize))
	expectAccepted(quiet)
	eventually(t, "stalled connections to be dropped", func() bool {
		return f.connections.Used() <= (frameBytes+1<<20)/partSize+1 && f.pools.frames.Used() <= frameBytes
	})
	first[0].ExpectClose("stalled in a frame")
}

func TestUnansweredSendsAreBoundedOverManyConnections(t *testing.T) {
	t.Parallel()
	const connections, frameBytes = 64, 256 << 10
	f := start(t, func(l *Limits) { l.ReadAheadBytes, l.FrameBytes, l.UnsettledBytes = 0, frameBytes, 0 })
	var peers []*amqptest.Peer
	for range connections {
		peers = append(peers, f.sender("hold"))
	}
	for _, peer := range peers {
		peer.Transfer(0, 0, nil, make([]byte, partSize))
	}
	// The node is slow for longer than a client may stall, which must cost no one its connection.
	eventually(t, "the pool to fill", func() bool { return f.pools.frames.Used() > frameBytes-partSize })
	time.Sleep(fairshare.Grace * 3 / 2)
	if held := f.unsettledBytes.Used(); held > 2*frameBytes+1<<20 {
		t.Errorf("%d bytes of sends wait for an answer", held)
	}
	for range connections {
		(<-f.held).Settle(State{Outcome: Accepted})
	}
	for _, peer := range peers {
		expectAccepted(peer)
	}
}

func TestGuestsThatStallTakeNothingFromTheOthers(t *testing.T) {
	t.Parallel()
	f := start(t, func(l *Limits) { l.FrameBytes = 8 * partSize })
	for range 18 {
		f.sender("guest").Write(part(0, 0, false, make([]byte, partSize))[:partSize/2])
	}
	eventually(t, "the frames to be charged", func() bool { return f.pools.guestFrames.Used() > 0 })
	if lent := f.readAhead.lent.Used(); lent > 0 {
		t.Errorf("guests have %d buffers", lent)
	}
}
