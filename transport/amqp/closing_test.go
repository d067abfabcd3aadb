package amqp

import (
	"testing"
	"time"

	"raftbus/transport/amqp/wire"
)

func TestLinkEndsOnlyAfterItsAnswers(t *testing.T) {
	f := start(t, nil)
	peer := f.session(100)
	peer.AttachSender(0, target("hold"))
	peer.Transfer(0, 0, nil, []byte("stored"))
	stored := <-f.held
	closing := make(chan struct{})
	stored.link.session.conn.Post(func() {
		stored.link.DetachWhenAnswered(Errorf(DetachForced, "changed"), time.Hour)
		close(closing)
	})
	<-closing
	peer.Transfer(0, 1, nil, []byte("late"))
	peer.Sync()

	stored.Settle(State{Outcome: Accepted})
	if first := peer.Expect(wire.Disposition).Int(1); first != 0 {
		t.Fatalf("delivery %d was answered first", first)
	}
	expectRejection(peer, "changed")
	peer.ExpectError(peer.Expect(wire.Detach).Fields[2], "changed")
}

func TestLinkWaitsForItsAnswersOnlySoLong(t *testing.T) {
	f := start(t, nil)
	peer := f.session(100)
	peer.AttachSender(0, target("hold"))
	peer.Transfer(0, 0, nil, []byte("stuck"))
	stuck := <-f.held
	stuck.link.session.conn.Post(func() { stuck.link.DetachWhenAnswered(Errorf(DetachForced, "changed"), time.Millisecond) })
	peer.ExpectError(peer.Expect(wire.Detach).Fields[2], "changed")
	stuck.Settle(State{Outcome: Accepted})
	peer.Sync()
}
