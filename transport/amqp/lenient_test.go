package amqp

import (
	"testing"

	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func TestAResumedDeliveryIsIgnored(t *testing.T) {
	peer := start(t, nil).session(100)
	peer.AttachSender(0, target("q"))
	resume := func(id int, more bool) []byte {
		return amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 0, id, []byte{}, 0, false, more, nil, nil, true), []byte("again"))
	}
	peer.Write(resume(0, false))
	peer.Write(resume(1, true))
	peer.Write(part(0, 1, false, []byte("its end")))
	peer.Transfer(0, 2, nil, []byte("new"))
	if first := peer.ExpectSettlement().Int(1); first != 2 {
		t.Fatalf("delivery %d was answered", first)
	}
	peer.AttachReceiver(1, "q")
	peer.Credit(1, 0, 10, true)
	if got := string(peer.Expect(wire.Transfer).Payload); got != "new" {
		t.Fatalf("got %q", got)
	}
	peer.Expect(wire.Flow)
}

func TestAnEndWithoutABeginHasNoAnswer(t *testing.T) {
	peer := start(t, nil).session(100)
	peer.Send(7, wire.End)
	peer.Sync()
	peer.Send(7, wire.Begin, nil, 0, 1, 1)
	peer.Expect(wire.Begin)
}
