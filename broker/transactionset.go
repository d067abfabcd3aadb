package broker

import (
	"maps"
	"slices"
	"sync"

	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm/model"
)

// maxTransactions is for one connection.
const maxTransactions = 1_000

// transactionSet is the open transactions of one client.
type transactionSet struct {
	// memory is for their operations.
	memory *fairshare.Share

	mu     sync.Mutex
	open   map[*Transaction]struct{}
	closed bool
}

// Begin starts a transaction. It needs no right: each operation checks its own.
func (c *Client) Begin() (*Transaction, error) {
	s := &c.transactions
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.open) >= maxTransactions {
		return nil, model.Errorf(model.QuotaExceeded, "A connection can have at most %d open transactions.", maxTransactions)
	}
	t := &Transaction{client: c, rights: map[model.Path]model.Rights{}}
	s.open[t] = struct{}{}
	return t, nil
}

func (s *transactionSet) remove(t *Transaction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, t)
}

// close refuses new transactions, and returns those that the caller must roll back.
func (s *transactionSet) close() []*Transaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return slices.Collect(maps.Keys(s.open))
}
