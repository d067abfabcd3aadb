package broker

import (
	"time"

	"raftbus/fsm"
)

// creditWindow bounds the messages locked for a receiver and not yet written, whatever credit it gives.
const creditWindow = 1024

// SetCredit says how many more messages the client will take. It may be less than before.
func (r *Receiver) SetCredit(credit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.credit, r.probe, r.drainUntil = credit, nil, time.Time{}
	if r.wanted() < int(r.limit-r.used) {
		r.recall()
	}
	r.ask()
}

// wanted is the credit that no message has been taken for yet.
func (r *Receiver) wanted() int { return max(r.credit-len(r.deleted), 0) }

// ask raises the machine's limit to match the credit. Beyond the window it does so in steps, to save commands.
func (r *Receiver) ask() {
	b, wanted := r.client.broker, r.wanted()
	limit := r.used + uint64(min(wanted, creditWindow))
	if limit <= r.limit || wanted > creditWindow && limit-r.limit < creditWindow/4 || r.closed != nil || b.deliveriesStopped.Load() {
		return
	}
	r.limit, r.probe = limit, nil
	asked := time.Now()
	r.stream.Submit(&fsm.Credit{Receiver: r.id, Limit: limit}, func(fsm.Result, error) { r.commitTime.Store(int64(time.Since(asked))) })
}

// recall takes back the grants that are not used, including those still on their way here.
func (r *Receiver) recall() {
	if r.limit == r.used || r.closed != nil {
		return
	}
	r.limit, r.grants = r.used, nil
	r.round++
	r.turn.end()
	r.stream.Submit(&fsm.Recall{Receiver: r.id, Used: r.used}, nil)
}

func (r *Receiver) stopDelivering() {
	r.mu.Lock()
	r.recall()
	r.mu.Unlock()
	// A drain may have been waiting for those grants to go out.
	r.options.OnReady()
}

// granted queues a grant, and reports whether the owner needs waking.
func (r *Receiver) granted(grant *fsm.Grant) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if grant.Round != r.round || r.closed != nil {
		return false
	}
	r.grants = append(r.grants, grant.Envelope)
	return len(r.grants) == 1
}
