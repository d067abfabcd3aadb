package fsm

import (
	"fmt"

	"raftbus/fsm/message"
)

// The application properties that say why a message was dead-lettered.
const (
	DeadLetterReason           = "DeadLetterReason"
	DeadLetterErrorDescription = "DeadLetterErrorDescription"
)

// Cause is why a message was dead-lettered. Keeping the broker's own reasons as a
// number lets it dead-letter a backlog without reading or writing any message.
type Cause uint8

// The numbers are stored.
const (
	NoCause Cause = iota
	ByReceiver
	MaxDeliveryCountExceeded
	Expired
	SessionIDMissing
	FilterFailed
	ActionFailed
	NoSubscriptionMatched
	HopLimitExceeded
	TargetMissing
	TargetNeedsSession
	TargetDisabled
	TargetFull
	// CauseCount is one more than the last Cause.
	CauseCount
)

var causes = [CauseCount]struct{ label, reason, description string }{
	NoCause:                  {label: "none"},
	ByReceiver:               {label: "receiver"},
	MaxDeliveryCountExceeded: {"max_delivery_count", "MaxDeliveryCountExceeded", ""},
	Expired:                  {"expired", "TTLExpiredException", "The message expired and was dead lettered."},
	SessionIDMissing:         {"session_id_missing", "Session id is null.", "Session enabled entity doesn't allow a message whose session identifier is null."},
	FilterFailed:             {"filter_error", "FilterException", ""},
	ActionFailed:             {"action_error", "RuleActionException", ""},
	NoSubscriptionMatched:    {"unmatched", "NoMatchingSubscription", "No subscription of the topic matched the message."},
	HopLimitExceeded:         {"hop_limit", "Maximum transfer hop count is exceeded.", ""},
	TargetMissing:            {"target_missing", "The transfer destination entity does not exist.", ""},
	TargetNeedsSession:       {"target_needs_session", errSessionIDMissing.Text, ""},
	TargetDisabled:           {"target_disabled", "The transfer destination entity is disabled.", ""},
	TargetFull:               {"target_full", "The transfer destination entity has reached its maximum size.", ""},
}

// String is a short label, fit for a metric.
func (c Cause) String() string { return causes[c].label }

// Explain adds the reason and description of a message that the broker itself dead-lettered.
func (e *Envelope) Explain(properties *message.Properties) {
	text := causes[e.Cause]
	if e.Cause == MaxDeliveryCountExceeded {
		text.description = fmt.Sprintf("Message could not be consumed after %d delivery attempts.", e.Deliveries)
	}
	if text.reason != "" {
		properties.Set(DeadLetterReason, message.StringValue(text.reason))
	}
	if text.description != "" {
		properties.Set(DeadLetterErrorDescription, message.StringValue(text.description))
	}
}

// deadLetter moves a record that was taken from q one sub-queue on. It keeps its sequence number.
func (m *Machine) deadLetter(q *queue, sequence int64, r record, cause Cause) {
	m.disown(q, &r)
	if cause <= Expired {
		// The message came to rest here, so a forward from the dead-letter queue starts a new chain.
		r.hops = 0
	}
	m.putDead(&q.entity.queues[q.sub+1], sequence, r, cause)
}

// arriveDead places a message straight into a dead-letter queue.
func (m *Machine) arriveDead(q *queue, p *parcel, cause Cause) {
	m.putDead(q, q.entity.nextSequence(), m.newRecord(q.entity, p), cause)
}

func (m *Machine) putDead(q *queue, sequence int64, r record, cause Cause) {
	r.cause = cause
	r.flags &^= wasDeferred
	m.adopt(q, &r)
	m.putReady(q, sequence, r)
	q.entity.totals.DeadLetters[cause]++
}

func (m *Machine) isExpired(q *queue, sequence int64, r *record) bool {
	if q.sub != Main || m.onHold {
		return false
	}
	return r.expiresAt != 0 && r.expiresAt <= m.now ||
		r.session != 0 && sequence <= m.session(q.entity, r.session).expiredThrough
}

// expire ends a record that was taken from q.
func (m *Machine) expire(q *queue, sequence int64, r record) {
	e := q.entity
	e.totals.Count[Expire]++
	if r.session != 0 && r.flags&wasDeferred == 0 {
		// As on Service Bus, a session does not go on with a step missing: what it holds now expires too.
		if s := m.editSession(e, r.session); sequence > s.expiredThrough {
			s.expiredThrough = e.lastSequence
		}
	}
	if e.settings.DeadLetteringOnMessageExpiration {
		m.deadLetter(q, sequence, r, Expired)
	} else {
		m.destroy(q, r)
	}
}
