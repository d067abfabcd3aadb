package broker

import (
	"testing"

	"raftbus/fsm/model"
)

func TestAReceiverCanOpenWithCredit(t *testing.T) {
	n := startNode(t, "q")
	path := model.Path{Name: "q"}
	n.must(n.Target(path).Send(n.ctx, messagesOf("a", "b")))
	r, err := n.OpenReceiver(n.ctx, path, ReceiverOptions{Credit: 1, OnReady: func() {}})
	n.must(err)
	defer r.Close(nil)
	var delivery Delivery
	n.until("the first message has come with no further credit", func() bool { return r.Next(&delivery) })
	if n.sync(); r.Next(&delivery) {
		t.Error("a credit of one gave a second message")
	}
}

func TestReceivingAndCompletingInOneRequestTakesOneBarrier(t *testing.T) {
	n := startNode(t, "q")
	path := model.Path{Name: "q"}
	n.must(n.Target(path).Send(n.ctx, messagesOf("a")))
	before := n.group.barriers.Load()
	answer, _, err := n.Source(path).Receive(n.ctx, ReceiveQuery{Most: 1})
	n.must(err)
	defer answer.Close()
	n.must(answer.Complete(n.ctx))
	if barriers := n.group.barriers.Load() - before; barriers != 1 {
		t.Errorf("it took %d barriers", barriers)
	}
	n.expectCode(answer.Complete(n.ctx), model.MessageLockLost)
}
