package fsm

import (
	"math"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

// Disposition is what a receiver does with a locked message.
type Disposition uint8

// The settlements. Abandon and Defer count a delivery; Release does not.
const (
	Complete Disposition = iota
	Abandon
	Defer
	DeadLetter
	Release
)

// RetryAfter is the property to modify that keeps an abandoned message back, in seconds. It is not stored.
const RetryAfter = "raftbus-retry-after"

// policyWait stands for the wait that the entity's retry backoff gives.
const policyWait message.Duration = -1

// Settle ends a lock. The token is enough, from any link, connection or node.
type Settle struct {
	Queue       QueueID
	Token       LockToken
	Disposition Disposition
	// Modify is merged into the application properties. For DeadLetter it carries the reason and description.
	Modify []message.Property
}

func (s *Settle) code(c *codec.Coder) {
	s.Queue.code(c)
	codeLockToken(c, &s.Token)
	codec.Enum(c, &s.Disposition, Release)
	codec.List(c, &s.Modify, message.CodeProperty)
}

// settlement is a Settle that has been checked.
type settlement struct {
	*Settle
	queue *queue
	// properties is nil if they stay as they are.
	properties *message.Properties
	wait       message.Duration
}

func (s *Settle) apply(m *Machine, _ *lease) Result {
	checked, err := m.checkSettle(s)
	if err != nil {
		return refuse(err)
	}
	m.settle(&checked)
	return Result{}
}

func (m *Machine) checkSettle(s *Settle) (settlement, *Error) {
	q, err := m.liveQueue(s.Queue)
	if err != nil {
		return settlement{}, err
	}
	held, err := m.findLock(q, s.Token)
	if err != nil {
		return settlement{}, err
	}
	checked := settlement{Settle: s, queue: q, wait: policyWait}
	if s.Disposition == DeadLetter && q.sub != Main {
		return checked, Errorf(NotAllowed, "A message in a dead-letter queue cannot be dead-lettered again.")
	}
	if len(s.Modify) == 0 || s.Disposition == Complete {
		return checked, nil
	}
	checked.properties = m.readProperties(&held.record)
	checked.properties.Merge(s.Modify)
	if value, asked := (&message.Properties{User: s.Modify}).Get(RetryAfter); asked {
		seconds, isNumber := value.Float()
		if valid := isNumber && seconds >= 0 && seconds <= float64(MaxRetryWait/message.Second); !valid {
			return checked, Errorf(OutOfRange, "The property %s must be a number of seconds, from 0 to 7 days.", RetryAfter)
		}
		checked.wait = message.Duration(math.Ceil(seconds * float64(message.Second)))
		checked.properties.Remove(RetryAfter)
	}
	return checked, checkPatchSize(checked.properties)
}

func checkPatchSize(properties *message.Properties) *Error {
	if size := len(message.AppendProperties(nil, properties)); size > maxPatchBytes {
		return Errorf(QuotaExceeded, "The message's properties would grow to %d bytes, above the limit of %d.", size, maxPatchBytes)
	}
	return nil
}

func (m *Machine) settle(s *settlement) {
	q, sequence := s.queue, s.Token.Sequence()
	r := m.takeHeld(q, sequence).record
	if s.properties != nil {
		m.freePatch(r.patch)
		r.patch = m.storePatch(s.properties)
	}
	q.entity.totals.Settlements[s.Disposition]++
	m.touch(q.entity)
	switch s.Disposition {
	case Complete:
		m.destroy(q, r)
	case Abandon:
		m.failDelivery(q, sequence, r, s.wait)
	case Defer:
		r.flags |= wasDeferred
		m.failDelivery(q, sequence, r, 0)
	case DeadLetter:
		m.deadLetter(q, sequence, r, ByReceiver)
	case Release:
		m.giveBack(q, sequence, r)
	}
}

// failDelivery counts a delivery that did not end the message. In a dead-letter queue nothing is counted.
func (m *Machine) failDelivery(q *queue, sequence int64, r record, wait message.Duration) {
	if settings := &q.entity.settings; q.sub == Main {
		if r.deliveries++; r.deliveries >= uint32(settings.MaxDeliveryCount) {
			m.deadLetter(q, sequence, r, MaxDeliveryCountExceeded)
			return
		}
		if wait == policyWait {
			// Thirty doublings pass any maximum, and cannot overflow.
			wait = min(settings.RetryBackoffMin<<min(r.deliveries-1, 30), settings.RetryBackoffMax)
		}
	}
	if wait <= 0 || r.flags&wasDeferred != 0 || m.isExpired(q, sequence, &r) {
		m.giveBack(q, sequence, r)
		return
	}
	m.putHeld(q, sequence, heldRecord{record: r, hold: holdRetry, until: m.now.Add(wait)})
}

// giveBack returns a record that was taken from q to where it was before its lock.
func (m *Machine) giveBack(q *queue, sequence int64, r record) {
	switch {
	case r.flags&wasDeferred != 0:
		m.putHeld(q, sequence, heldRecord{record: r, hold: holdDeferred})
	case m.isExpired(q, sequence, &r):
		m.expire(q, sequence, r)
	default:
		m.putReady(q, sequence, r)
	}
}
