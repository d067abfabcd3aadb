package broker

import (
	"sync/atomic"

	"raftbus/cluster/memory"
	"raftbus/cluster/memory/fairshare"
)

// budgets bound what all of a node's clients make the broker keep.
//
// Memory is bounded in three ways, since bytes come back in three ways:
//   - sendBudget is for sends on their way into the log. They finish by themselves, so a sender waits for room.
//   - readerAllowance is for what waits to be read. Only the client frees it, so a stalled one loses its part.
//   - A fairshare.Pool is for what a client keeps as long as it likes, tokens and open transactions, and for
//     the properties of settlements, which must not wait. It refuses at once.
type budgets struct {
	memory memory.Shares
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
	aheadBytes atomic.Int64
}

func newBudgets(shares memory.Shares) *budgets {
	return &budgets{
		memory:        shares,
		smallSends:    newSendBudget(int(shares.SmallSends)),
		largeSends:    newSendBudget(int(shares.LargeSends)),
		transactions:  fairshare.NewPool(shares.Transactions),
		modifications: fairshare.NewPool(shares.SmallSends / 2),
		wholeBodies:   newReaderAllowance(shares.Outgoing/4, answerPatience),
		answers:       newReaderAllowance(shares.Outgoing/2, answerPatience),
		pins:          newReaderAllowance(maxPinnedBytes, pinPatience),
	}
}

// Memory is how the node's memory limit is divided.
func (b *budgets) Memory() memory.Shares { return b.memory }
