package broker

import (
	"raftbus/cluster/memory"
	"raftbus/cluster/memory/fairshare"
)

// budgets bound what a namespace's clients on this node make the broker keep. Each shrinks by what other namespaces use of its kind.
//
// Memory is bounded in three ways, since bytes come back in three ways:
//   - sendBudget is for sends on their way into the log. They finish by themselves, so a sender waits for room.
//   - readerAllowance is for what waits to be read. Only the client frees it, so a stalled one loses its part.
//   - A fairshare.Pool is for what a client keeps as long as it likes, tokens and open transactions, and for
//     the properties of settlements, which must not wait. It refuses at once.
type budgets struct {
	memory memory.Shares
	ledger *fairshare.Ledger
	// Small sends have a budget of their own, so that large ones cannot delay them.
	smallSends, largeSends *sendBudget
	// transactions is for the operations of open transactions.
	transactions *fairshare.Pool
	// modifications is for the properties that settlements carry on their way into the log.
	modifications *fairshare.Pool
	// answers bounds the memory of answers that wait to be read, and pins the disk space of the bodies that are kept for readers.
	answers, pins *readerAllowance
	// wholeBodies is for bodies that cannot be streamed. One can be larger than all the memory for answers, so it takes none of that.
	wholeBodies *readerAllowance
	// aheadBytes is what receive-and-delete has removed and not yet handed over, over all receivers.
	aheadBytes *fairshare.Part
}

func newBudgets(shares memory.Shares, ledger *fairshare.Ledger) *budgets {
	return &budgets{
		memory:        shares,
		ledger:        ledger,
		smallSends:    newSendBudget(ledger.Part("small sends", shares.SmallSends)),
		largeSends:    newSendBudget(ledger.Part("large sends", shares.LargeSends)),
		transactions:  ledger.NewPool("transactions", shares.Transactions),
		modifications: ledger.NewPool("modifications", shares.SmallSends/2),
		wholeBodies:   newReaderAllowance(ledger.Part("whole bodies", shares.Outgoing/4), answerPatience),
		answers:       newReaderAllowance(ledger.Part("answers", shares.Outgoing/2), answerPatience),
		pins:          newReaderAllowance(ledger.Part("pins", maxPinnedBytes), pinPatience),
		aheadBytes:    ledger.Part("deleted ahead", shares.Outgoing/4),
	}
}

// Memory is how the node's memory limit is divided among kinds of use.
func (b *budgets) Memory() memory.Shares { return b.memory }

// Ledger divides each of those among the node's namespaces. It may be nil.
func (b *budgets) Ledger() *fairshare.Ledger { return b.ledger }
