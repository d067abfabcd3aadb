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
	// transactionMemory is how long an undischarged id is kept once its link has a newer one, or after its first work if
	// that is later. It outlasts the broker's limit on a transaction, so that a late client is told of that limit.
	transactionMemory = 10 * time.Minute
	// maxUndischarged counts a connection's failed transactions too, which the broker's limit does not.
	maxUndischarged = 10_000
	// transactionBytes is what an undischarged transaction needs besides its operations.
	transactionBytes = 1 << 10
	// enlistmentBytes is for each delivery that has an outcome in one.
	enlistmentBytes = 256
	// maxControlMessageSize is for requests to the coordinator and to $cbs.
	maxControlMessageSize = 64 << 10
)

// transaction is declared on one control link, and valid on every link of the connection.
type transaction struct {
	*broker.Transaction
	id    string
	owner *coordinator
	// expiry is nil while the transaction is its link's newest, which a JMS session keeps for as long as it is idle.
	expiry      *time.Timer
	hasWork     bool
	enlistments []*enlistment
}

// enlistment is a received message that was given an outcome in a transaction.
type enlistment struct {
	from        *receiverLink
	deliveryID  uint32
	token       model.LockToken
	transaction *transaction
	// answer settles the delivery at the commit.
	answer amqp.State
	// forgotten is set once the client has settled the delivery, and so can give it no other outcome.
	forgotten bool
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
	newest   *transaction
}

func (c *connection) attachCoordinator(link *amqp.Link) {
	owner := &coordinator{connection: c, declared: map[string]struct{}{}}
	onDetach(link, func() {
		for id := range owner.declared {
			c.transactions[id].rollBack(func() {})
		}
	})
	link.Consume(owner, maxControlMessageSize, amqp.Answer{})
}

// findTransaction is for work in the transaction, whose time runs from the first.
func (c *connection) findTransaction(id string) (*transaction, error) {
	t := c.transactions[id]
	if t == nil {
		return nil, model.Errorf(unknownTransaction, "The transaction is unknown: it has ended, or was declared on another connection.")
	}
	if !t.hasWork && t.expiry != nil {
		t.expiry.Reset(transactionMemory)
	}
	t.hasWork = true
	return t, nil
}

// forget makes the transaction's id unknown.
func (t *transaction) forget() {
	c := t.owner
	if c.transactions[t.id] != t {
		return
	}
	if t.expiry != nil {
		t.expiry.Stop()
	}
	if c.newest == t {
		c.newest = nil
	}
	c.amqp.Account().Discard(transactionBytes)
	delete(c.transactions, t.id)
	delete(c.declared, t.id)
}

// enlist keeps a delivery until the transaction ends, unless there is no memory for that.
func (t *transaction) enlist(e *enlistment) error {
	c := t.owner
	if err := c.amqp.Account().Keep("settlement in a transaction", enlistmentBytes); err != nil {
		return discarded(err)
	}
	e.transaction, t.enlistments = t, append(t.enlistments, e)
	c.enlisted[deliveryKey{e.from.link, e.deliveryID}] = e
	return nil
}

func (t *transaction) takeEnlistments() []*enlistment {
	c, taken := t.owner, t.enlistments
	t.enlistments = nil
	c.amqp.Account().Discard(len(taken) * enlistmentBytes)
	for _, e := range taken {
		if key := (deliveryKey{e.from.link, e.deliveryID}); c.enlisted[key] == e {
			delete(c.enlisted, key)
		}
	}
	return taken
}

// rollBack leaves a message locked if its client can still settle it. Any other gets its source's default outcome, if
// there is one. That is how JMS has its messages back. done is called from any goroutine once that has taken effect.
func (t *transaction) rollBack(done func()) {
	t.forget()
	t.Rollback()
	settling := newCountdown(done)
	for _, e := range t.takeEnlistments() {
		if e.forgotten || e.from.link.Ended() {
			e.from.settleByDefault(e.token, settling)
		}
	}
	settling.finish(nil)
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
	t := &transaction{Transaction: begun, id: rand.Text(), owner: c}
	if older := c.newest; older != nil {
		older.expiry = c.amqp.After(transactionMemory, func() {
			// It may have been discharged just as its time ran out.
			if c.transactions[older.id] == older {
				older.rollBack(func() {})
			}
		})
	}
	c.transactions[t.id], c.declared[t.id], c.newest = t, struct{}{}, t
	return amqp.State{Outcome: amqp.Declared, TransactionID: t.id}
}

func (c *coordinator) discharge(delivery *amqp.Delivery, request amqp.TransactionRequest) {
	t, err := c.findTransaction(request.ID)
	if err != nil {
		delivery.Settle(outcome(err))
		return
	}
	c.pending.Add(1)
	answer := func(state amqp.State) {
		delivery.Settle(state)
		c.pending.Add(-1)
	}
	if request.Fail {
		t.rollBack(func() { answer(outcome(nil)) })
		return
	}
	t.forget()
	c.call(context.Background(), operationTimeout, t.Commit, func(err error) {
		if err == nil {
			for _, e := range t.takeEnlistments() {
				e.from.link.Out.Conclude(e.deliveryID, e.answer)
			}
			answer(outcome(nil))
			return
		}
		state := amqp.Rejection(c.commitFailure(err))
		t.rollBack(func() { answer(state) })
	})
}

// commitFailure must not read as a rollback if the commit may still take effect.
func (c *coordinator) commitFailure(err error) *amqp.Error {
	failure, inDoubt := refusal(err), broker.HasCode(err, broker.Timeout) || broker.HasCode(err, broker.Internal)
	// Qpid JMS has it the wrong way round: it reports this condition as in doubt, and every other as a rollback.
	if inDoubt == (c.amqp.Product() == jmsProduct) {
		failure.Condition = amqp.TransactionRollback
	} else if failure.Condition == amqp.TransactionRollback {
		failure.Condition = amqp.IllegalState
	}
	return failure
}
