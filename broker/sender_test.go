package broker

import (
	"strconv"
	"strings"
	"testing"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func TestALargeMessageIsStagedInPartsAndKeepsItsPlace(t *testing.T) {
	n := startNode(t)
	n.create(model.Queue, "q", func(s *model.Settings) { s.MaxMessageSizeInKilobytes = 10 << 10 })
	var large strings.Builder
	for i := 0; large.Len() < 10*fsm.PartSize; i++ {
		large.WriteString(strconv.Itoa(i))
	}
	bodies := []string{"before", large.String(), "after"}
	s, answers := n.sender("q"), make(chan error, len(bodies))
	for _, body := range bodies {
		s.Send(messagesOf(body), func(err error) { answers <- err })
	}
	for range bodies {
		n.must(<-answers)
	}
	n.open("q", ReceiverOptions{}, 3).expect(bodies...)
	n.group.pause()
	if largest := n.group.stream.Load().largest; largest > fsm.PartSize+100 {
		t.Errorf("a command had %d bytes", largest)
	}
}

func TestAStagedMessageThatFailsLeavesNothingBehind(t *testing.T) {
	n := startNode(t, "q")
	s, answers := n.sender("q"), make(chan error, 1)
	n.group.pause()
	s.Send(messagesOf(strings.Repeat("x", 3*fsm.PartSize)), func(err error) { answers <- err })
	n.until("the parts are submitted", func() bool { return n.group.stream.Load().queued() == 4 })
	n.sync()
	if n.group.bodies.count() == 0 {
		t.Fatal("nothing was staged")
	}
	n.until("the send is submitted", func() bool { return n.group.stream.Load().queued() == 1 })
	n.group.endStream()
	n.group.resume()
	n.expectCode(<-answers, Timeout)
	n.expectMessages("q")
	if blobs, budget := n.group.bodies.count(), n.broker.largeSends.part.Used(); blobs != 0 || budget != 0 {
		t.Errorf("%d blobs and %d bytes of the budget are left", blobs, budget)
	}
}

func TestAFullDiskRefusesSendsAndNotReceives(t *testing.T) {
	n := startNode(t, "q")
	n.send("q", "a")
	n.group.diskFull.Store(model.Errorf(model.QuotaExceeded, "The disk is full."))
	n.expectCode(n.Target(model.Path{Name: "q"}).Send(n.ctx, messagesOf("b")), model.QuotaExceeded)
	r := n.open("q", ReceiverOptions{}, 2)
	n.must(r.complete(r.expect("a")))
	n.expectMessages("q")
}

func TestOneMessageIDInTwoSessionsIsADuplicateOnlyWithoutPartitions(t *testing.T) {
	for _, version := range []uint32{fsm.Version1, fsm.Version2} {
		n := startNodeAt(t, version)
		for queue, want := range map[string][]string{"partitioned": {"a", "b"}, "plain": {"a"}} {
			n.create(model.Queue, queue, func(s *model.Settings) {
				s.RequiresSession, s.RequiresDuplicateDetection, s.EnablePartitioning = true, true, queue == "partitioned"
			})
			for _, session := range []string{"a", "b", "a"} {
				batch := messagesOf(session)
				batch[0].MessageID, batch[0].SessionID = message.StringValue("id"), message.StringValue(session)
				n.must(n.Target(model.Path{Name: queue}).Send(n.ctx, batch))
			}
			n.expectMessages(queue, want...)
		}
	}
}

func TestAtVersion1TheNodeKeepsSettlementsFromFillingAFullDisk(t *testing.T) {
	n := startNodeAt(t, fsm.Version1, "q")
	n.send("q", "a")
	token, source := n.open("q", ReceiverOptions{}, 1).expect("a").Token, n.Source(model.Path{Name: "q"})
	n.group.diskFull.Store(model.Errorf(model.QuotaExceeded, "The disk is full."))
	note := []message.Property{{Name: "note", Value: message.StringValue("again")}}
	n.expectCode(source.Settle(n.ctx, Settlement{Token: token, Disposition: model.Abandon, Modify: note}), model.QuotaExceeded)
	n.must(source.Settle(n.ctx, Settlement{Token: token, Disposition: model.Complete}))
	n.expectMessages("q")
}
