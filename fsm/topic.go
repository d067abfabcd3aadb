package fsm

import (
	"crypto/sha256"
	"encoding/binary"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
)

func (m *Machine) subject(topic *entity, p *parcel, sequence int64) filter.Subject {
	subject := filter.Subject{
		Sequence: sequence, EnqueuedAt: m.now, ExpiresAt: expiry(topic, p, m.now), DeliveryCount: 1, Size: int(p.size), NewID: m.newID,
	}
	if subject.ExpiresAt == 0 {
		subject.ExpiresAt = message.EndOfTime
	}
	if topic.index.ReadsProperties() {
		subject.Properties = p.properties()
	}
	return subject
}

// newID is newid() for rules: it looks random, and every replica makes the same one.
func (m *Machine) newID() [16]byte {
	m.lastGenerated++
	input := binary.BigEndian.AppendUint64(nil, m.seed+uint64(m.generation))
	digest := sha256.Sum256(binary.BigEndian.AppendUint64(input, m.lastGenerated))
	id := [16]byte(digest[:16])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

// match lists the rules that give the message a copy, live or dead.
func (m *Machine) match(topic *entity, p *parcel, sequence int64) []filter.Match {
	subject := m.subject(topic, p, sequence)
	matches := topic.index.Select(&subject, nil)
	kept := matches[:0]
	for _, match := range matches {
		if match.Err == nil || m.entities[EntityID(match.Subscription)].settings.DeadLetteringOnFilterEvaluationExceptions {
			kept = append(kept, match)
		}
	}
	return kept
}

// checkFanOut refuses messages whose copies would stall every replica and fill its memory.
// No size quota does that, since a topic counts each body once.
func (m *Machine) checkFanOut(e *entity, parcels []parcel) *Error {
	sql, correlation := e.index.Counts()
	if sql+correlation == 0 {
		return nil
	}
	var ceiling int64
	for i := range parcels {
		ceiling += int64(sql+correlation) * int64(1+min(parcels[i].size, MaxPropertiesBytes)/bytesPerCopy)
	}
	if ceiling <= maxCopiesPerSend {
		return nil
	}
	for i, copies := 0, 0; i < len(parcels); i++ {
		// A scheduled message is published when its time comes, in steps.
		if p := &parcels[i]; p.head.ScheduledAt <= m.now {
			copies += m.countCopies(e, p, e.lastSequence+1+int64(i))
		}
		if copies > maxCopiesPerSend {
			return Errorf(QuotaExceeded, "The subscriptions of '%s' would take more than the limit of %d copies from one send. Send fewer messages in a batch.",
				e.name, maxCopiesPerSend)
		}
	}
	return nil
}

// countCopies follows publish.
func (m *Machine) countCopies(topic *entity, p *parcel, sequence int64) (copies int) {
	var hasPlainCopy uint32
	patched := 0
	for _, match := range m.match(topic, p, sequence) {
		if match.Err != nil || match.Rule.HasAction() {
			patched++
		} else if match.Subscription != hasPlainCopy {
			hasPlainCopy, copies = match.Subscription, copies+1
		}
	}
	if patched > 0 {
		copies += patched * (1 + len(message.AppendProperties(nil, p.properties()))/bytesPerCopy)
	}
	return copies
}

// publish gives each matching subscription its copies: one for all its rules without an action, and one for each rule with one.
func (m *Machine) publish(topic *entity, p *parcel) int {
	p.flags |= sharesBlob
	sequence := topic.lastSequence + 1
	if p.topicSequence == 0 {
		p.topicSequence = sequence
	}
	matches := m.match(topic, p, sequence)
	if len(matches) == 0 {
		topic.totals.Count[Unmatch]++
		// It is too late to refuse a message that was scheduled or forwarded, so such a topic keeps it.
		if topic.settings.Unmatched != DropUnmatched {
			m.arriveDead(&topic.queues[DeadLetterQueue], p, NoSubscriptionMatched)
			return 1
		}
	}
	topic.nextSequence()
	var hasPlainCopy *entity
	for _, match := range matches {
		switch subscription := m.entities[EntityID(match.Subscription)]; {
		case match.Err != nil:
			m.rejectCopy(subscription, p, p.properties().Clone(), FilterFailed, match.Err)
		case match.Rule.HasAction():
			m.actOnCopy(subscription, p, match.Rule, sequence)
		case subscription != hasPlainCopy:
			hasPlainCopy = subscription
			m.enqueue(subscription, p)
		}
	}
	return 1 + len(matches)
}

func (m *Machine) actOnCopy(subscription *entity, p *parcel, rule *filter.Compiled, sequence int64) {
	subject := m.subject(subscription.parent, p, sequence)
	subject.Properties = p.properties().Clone()
	err := rule.Act(&subject)
	if tooLarge := checkPatchSize(subject.Properties); tooLarge != nil {
		subject.Properties, err = p.properties().Clone(), tooLarge
	}
	if err == nil {
		m.enqueue(subscription, m.with(p, subject.Properties))
	} else if subscription.settings.DeadLetteringOnFilterEvaluationExceptions {
		m.rejectCopy(subscription, p, subject.Properties, ActionFailed, err)
	}
}

func (m *Machine) rejectCopy(subscription *entity, p *parcel, properties *message.Properties, cause Cause, err error) {
	const longestDescription = 4096
	description := []rune(err.Error())
	properties.Set(DeadLetterErrorDescription, message.StringValue(string(description[:min(len(description), longestDescription)])))
	properties.Set("DeadLetterSource", message.StringValue("FilteringEngine"))
	m.arriveDead(&subscription.queues[DeadLetterQueue], m.with(p, properties), cause)
}
