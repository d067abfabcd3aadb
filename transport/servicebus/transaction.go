package servicebus

import (
	"context"
	"crypto/rand"
	"time"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

const (
	// transactionMemory is how long an undischarged id is kept. It outlasts the
	// broker's limit on a transaction, so that a late client is told of that limit.
	transactionMemory = 10 * time.Minute
	// maxUndischarged counts a connection's failed transactions too, which the broker's limit does not.
	maxUndischarged = 10_000
	// transactionBytes is what an undischarged transaction needs besides its operations.
	transactionBytes = 1 << 10
	// maxControlMessageSize is for requests to the coordinator and to $cbs.
	maxControlMessageSize = 64 << 10
)

// transaction is declared on one control link, and valid on every link of the connection.
type transaction struct {
	*broker.Transaction
	owner  *coordinator
	expiry *time.Timer
	// deliveries were settled in the transaction. They can be settled again unless it commits.
	deliveries []deliveryKey
}

type deliveryKey struct {
	link *amqp.Link
	id   uint32
}

// coordinator is a control link.
type coordinator struct {
	*connection
	// declared holds the ids of the link's own transactions.
	declared map[string]struct{}
}

func (c *connection) attachCoordinator(link *amqp.Link) {
	owner := &coordinator{connection: c, declared: map[string]struct{}{}}
	onDetach(link, func() {
		for id := range owner.declared {
			c.transactions[id].Rollback()
			c.forgetTransaction(id)
		}
	})
	link.Consume(owner, maxControlMessageSize, amqp.Answer{})
}

func (c *connection) findTransaction(id string) (*transaction, error) {
	if t := c.transactions[id]; t != nil {
		return t, nil
	}
	return nil, model.Errorf(unknownTransaction, "The transaction is unknown: it has ended, or was declared on another connection.")
}

func (c *connection) forgetTransaction(id string) {
	if t := c.transactions[id]; t != nil {
		t.expiry.Stop()
		c.amqp.Account().Discard(transactionBytes)
		delete(c.transactions, id)
		delete(t.owner.declared, id)
	}
}

// Deliver implements amqp.Consumer.
func (c *coordinator) Deliver(delivery *amqp.Delivery, payload []byte) {
	if c.ignores(delivery) {
		return
	}
	var control sections
	if err := control.splitDelivery(delivery, payload); err != nil {
		delivery.Settle(outcome(err))
		return
	}
	switch request, err := amqp.DecodeTransactionRequest(control.firstBody); {
	case err != nil:
		delivery.Settle(amqp.Rejection(err))
	case request.Discharge:
		c.discharge(delivery, request)
	default:
		delivery.Settle(c.declare())
	}
}

func (c *coordinator) declare() amqp.State {
	// SDKs may declare before they present any token, so a few are allowed without one.
	const maxForGuests = 64
	limit := maxUndischarged
	if !c.amqp.Account().Trusted() {
		limit = maxForGuests
	}
	if len(c.transactions) >= limit {
		return outcome(model.Errorf(model.QuotaExceeded, "The limit of %d undischarged transactions on this connection is reached.", limit))
	}
	if err := c.amqp.Account().Keep("transaction", transactionBytes); err != nil {
		return amqp.Rejection(err)
	}
	begun, err := c.client.Begin()
	if err != nil {
		c.amqp.Account().Discard(transactionBytes)
		return outcome(err)
	}
	// The id is random so that one from a lost connection means nothing on the next.
	id := rand.Text()
	c.declared[id] = struct{}{}
	c.transactions[id] = &transaction{Transaction: begun, owner: c, expiry: c.amqp.After(transactionMemory, func() { c.forgetTransaction(id) })}
	return amqp.State{Outcome: amqp.Declared, TransactionID: id}
}

func (c *coordinator) discharge(delivery *amqp.Delivery, request amqp.TransactionRequest) {
	t, err := c.findTransaction(request.ID)
	if err != nil {
		delivery.Settle(outcome(err))
		return
	}
	c.forgetTransaction(request.ID)
	if request.Fail {
		t.Rollback()
		delivery.Settle(outcome(nil))
		return
	}
	c.pending.Add(1)
	c.call(context.Background(), operationTimeout, t.Commit, func(err error) {
		state := outcome(err)
		switch {
		case err == nil:
			for _, settled := range t.deliveries {
				settled.link.Out.Forget(settled.id)
			}
		case !broker.HasCode(err, broker.Timeout) && !broker.HasCode(err, broker.Internal):
			// After those two the commit may still take effect, so they must not read as a rollback.
			state.Error.Condition = amqp.TransactionRollback
		}
		delivery.Settle(state)
		c.pending.Add(-1)
	})
}
