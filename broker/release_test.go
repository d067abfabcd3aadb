package broker

import (
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func TestLaterMessagesOfASessionCannotOvertakeAReleasedOne(t *testing.T) {
	n := startNode(t)
	n.create(model.Queue, "q", func(s *model.Settings) { s.RequiresSession = true })
	messages := messagesOf("a", "b", "c", "d", "e")
	for _, m := range messages {
		m.SessionID = message.StringValue("s")
	}
	n.must(n.Target(model.ParsePath("q")).Send(n.ctx, messages))
	r := n.open("q", ReceiverOptions{Session: model.NamedSession, SessionID: "s"}, 100)
	release := func(d *Delivery) {
		done := make(chan error, 1)
		r.Settle(Settlement{Token: d.Token, Disposition: model.Release}, func(err error) { done <- err })
		n.must(<-done)
	}
	// The last message is granted, and not handed over.
	a, b, c, d := r.expect("a"), r.expect("b"), r.expect("c"), r.expect("d")
	release(b)
	n.expectCode(r.complete(c), model.NotAllowed)
	release(d)
	n.must(r.complete(a))
	for _, body := range []string{"b", "c", "d", "e"} {
		again := r.expect(body)
		expectFirstDelivery(t, again)
		n.must(r.complete(again))
	}
	n.expectMessages("q")
	if len(r.flow.takenBack) != 0 {
		t.Errorf("the receiver still remembers %d messages", len(r.flow.takenBack))
	}
}
