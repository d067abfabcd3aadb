package broker

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func (n node) begin() *Transaction {
	n.t.Helper()
	transaction, err := n.Begin()
	n.must(err)
	return transaction
}

func TestATransactionAppliesAllOrNothing(t *testing.T) {
	for name, test := range map[string]struct {
		end     func(n node, transaction *Transaction)
		in, out []string
	}{
		"commit": {func(n node, transaction *Transaction) { n.must(transaction.Commit(n.ctx)) }, nil, []string{"reply"}},
		"rollback": {func(n node, transaction *Transaction) {
			transaction.Rollback()
			n.expectCode(transaction.Commit(n.ctx), TransactionEnded)
		}, []string{"request"}, nil},
		"lost lock": {func(n node, transaction *Transaction) {
			n.group.advance(2 * message.Minute)
			n.expectCode(transaction.Commit(n.ctx), model.MessageLockLost)
		}, []string{"request"}, nil},
		"refused operation": {func(n node, transaction *Transaction) {
			n.expectCode(transaction.Send(n.ctx, n.sender("out"), messagesOf(strings.Repeat("x", 2<<20))), MessageTooLarge)
			n.expectCode(transaction.Commit(n.ctx), MessageTooLarge)
		}, []string{"request"}, nil},
		"closed client": {func(n node, transaction *Transaction) {
			n.Close()
			n.expectCode(transaction.Commit(n.ctx), TransactionEnded)
		}, []string{"request"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, "in", "out")
			n.send("in", "request")
			r, transaction := n.open("in", ReceiverOptions{}, 1), n.begin()
			n.must(transaction.Settle(r.Receiver, Settlement{Token: r.expect("request").Token, Disposition: model.Complete}))
			n.must(transaction.Send(n.ctx, n.sender("out"), messagesOf("reply")))
			n.expectMessages("out")
			test.end(n, transaction)
			n.expectMessages("in", test.in...)
			n.expectMessages("out", test.out...)
			if size := n.transactions.memory.Size(); size != 0 {
				t.Errorf("the transaction has ended and still has %d bytes", size)
			}
		})
	}
}

func TestAnEmptyTransactionDoesNotReachTheLog(t *testing.T) {
	n := startNode(t)
	n.group.pause()
	transaction, err := n.broker.Connect(Peer{}).Begin()
	n.must(err)
	n.must(transaction.Commit(n.ctx))
	if queued := n.group.stream.Load().queued(); queued != 0 {
		t.Errorf("a client with no key submitted %d commands", queued)
	}
}

func TestSessionStateChangesWithItsTransaction(t *testing.T) {
	n := startNode(t)
	n.create(model.Queue, "q", func(s *model.Settings) { s.RequiresSession = true })
	r := n.open("q", ReceiverOptions{Session: model.NamedSession, SessionID: "s"}, 0)
	expectState := func(want string) {
		t.Helper()
		answer, err := r.SessionLock().State(n.ctx)
		n.must(err)
		defer answer.Close()
		if got := n.bodyOf(answer.Messages[0]); got != want {
			t.Fatalf("the state is %.20q, want %.20q", got, want)
		}
	}
	large, transaction := strings.Repeat("x", 3*fsm.PartSize), n.begin()
	n.must(r.SessionLock().SetState(n.ctx, []byte("before")))
	n.must(transaction.SetSessionState(r.Receiver, []byte(large)))
	expectState("before")
	n.must(transaction.Commit(n.ctx))
	expectState(large)
	r.Close(nil)
	n.expectCode(r.SessionLock().SetState(n.ctx, nil), model.SessionLockLost)
}

func TestATransactionsTimeRunsFromItsFirstOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t, "q")
		n.ctx = t.Context()
		sender := n.sender("q")
		commitAfter := func(idle, working time.Duration) error {
			transaction := n.begin()
			time.Sleep(idle)
			n.must(transaction.Send(n.ctx, sender, messagesOf("a")))
			time.Sleep(working)
			return transaction.Commit(n.ctx)
		}
		n.must(commitAfter(time.Hour, transactionTimeout-time.Second))
		n.expectCode(commitAfter(0, transactionTimeout+time.Second), TransactionEnded)
		n.expectMessages("q", "a")
	})
}
