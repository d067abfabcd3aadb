package broker

import (
	"sync/atomic"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// creditWindow bounds the messages locked for a receiver and not yet written, whatever credit it gives.
const creditWindow = 1024

// grantQueue is a receiver's side of its credit in the machine. Its flow's lock guards it.
type grantQueue struct {
	stream   Stream
	receiver fsm.ReceiverID

	// The machine grants up to limit, and used of its grants have left the queue.
	limit, used uint64
	// round counts the recalls. A grant of an earlier round has been taken back.
	round   uint64
	waiting []model.Envelope
	// commitTime is how long the last credit took to be applied, in nanoseconds. It needs no lock.
	commitTime atomic.Int64
}

// outstanding counts the grants that are waiting, or that the machine may still make.
func (q *grantQueue) outstanding() int { return int(q.limit - q.used) }

// raise raises the limit, and reports whether the machine must be told. Beyond the window it does so in steps, to save commands.
func (q *grantQueue) raise(wanted int) bool {
	limit := q.used + uint64(min(wanted, creditWindow))
	if limit <= q.limit || wanted > creditWindow && limit-q.limit < creditWindow/4 {
		return false
	}
	q.limit = limit
	return true
}

// recall takes back the grants that are not used, including those still on their way here.
func (q *grantQueue) recall() {
	q.limit, q.waiting = q.used, nil
	q.round++
	q.stream.Submit(&fsm.Recall{Receiver: q.receiver, Used: q.used}, nil)
}

// add reports false for a grant that has been recalled.
func (q *grantQueue) add(grant *fsm.Grant) bool {
	if grant.Round != q.round {
		return false
	}
	q.waiting = append(q.waiting, grant.Envelope)
	return true
}

func (q *grantQueue) useFirst() {
	q.waiting = q.waiting[1:]
	q.used++
}
