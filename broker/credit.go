package broker

import (
	"time"

	"raftbus/fsm"
)

const (
	// creditWindow bounds the messages locked for a receiver and not yet written, whatever credit it gives.
	creditWindow = 1024
	// drainPatience is how long a drain waits for credit that is still on its way into the log. JavaScript gives up after 200 ms.
	drainPatience = 60 * time.Millisecond
)

// SetCredit says how many more messages the client will take. It may be less than before.
func (r *Receiver) SetCredit(credit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.credit, r.drainUntil = credit, time.Time{}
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
	if limit <= r.limit || wanted > creditWindow && limit-r.limit < creditWindow/4 || r.closed != nil || b.draining.Load() {
		return
	}
	r.limit = limit
	r.asking++
	r.stream.Submit(&fsm.Credit{Receiver: r.id, Limit: limit}, func(_ fsm.Result, err error) {
		if err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.answered = append(b.answered, r)
		}
	})
}

// recall takes back the grants that are not used, including those still on their way here.
func (r *Receiver) recall() {
	if r.limit == r.used || r.closed != nil {
		return
	}
	r.limit, r.grants, r.large = r.used, nil, nil
	r.round++
	r.stream.Submit(&fsm.Recall{Receiver: r.id, Used: r.used}, nil)
}

func (r *Receiver) stopDelivering() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recall()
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

// creditAnswered reports whether a drain, or a caller of Pending, was waiting for that.
func (r *Receiver) creditAnswered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asking--
	return r.awaited || !r.drainUntil.IsZero()
}

// Drain gives up the remaining credit. Call it when Next has nothing. It reports false if
// Next will have something first, or soon may: then wait for OnReady, and start again with Next.
func (r *Receiver) Drain() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.credit > 0 && r.closed == nil && (r.asking > 0 || len(r.grants) > 0) {
		if r.drainUntil.IsZero() {
			r.drainUntil = time.Now().Add(drainPatience)
			time.AfterFunc(drainPatience, r.options.OnReady)
		}
		if time.Now().Before(r.drainUntil) {
			return false
		}
	}
	r.recall()
	// A message that is already being deleted must still go out under this credit.
	if r.credit = min(r.credit, len(r.deleted)); r.credit > 0 {
		return false
	}
	r.drainUntil = time.Time{}
	return true
}

// Pending reports whether Next may yet have something without a new message arriving. If so, OnReady is called when that is known.
func (r *Receiver) Pending() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The grants of an entry arrive after its results, so not even a barrier shows that there will be none.
	r.awaited = r.asking > 0
	return r.awaited || len(r.grants) > 0
}
