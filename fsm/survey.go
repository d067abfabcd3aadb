package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/model"
)

// survey refuses a send to a topic before any copy is planned, if the copies that it is sure to make are already
// too many. A sender that tries again and again would otherwise have each attempt fill the topic's share with a plan.
type survey struct {
	// Of the first messages that have been seen, so many are published now: they are neither scheduled nor repeats.
	seen, published int
}

func (v *survey) code(c *codec.Coder) {
	codec.Int(c, &v.seen)
	codec.Int(c, &v.published)
}

// surveySend reports false if the share is spent first. It reads no message of a send that would fit if all were published.
func (a *arrival) surveySend(m *Machine, s *Send, topic *entity) (done bool, err *model.Error) {
	if topic.kind != model.Topic || a.direct || a.message > 0 || a.fanOut.planning || m.checkSureCopies(topic, len(s.Messages)) == nil {
		return true, nil
	}
	for v := &a.survey; v.seen < len(s.Messages); v.seen++ {
		if m.shareSpent() {
			return false, nil
		}
		p := parcel{content: a.contentOf(s.Messages[v.seen])}
		if err := m.readHead(&p); err != nil {
			return false, err
		}
		if p.head.ScheduledAt <= a.sentAt && !m.isRepeat(topic, &p) {
			v.published++
		}
	}
	return true, m.checkSureCopies(topic, a.survey.published)
}

// checkSureCopies counts the copies of so many messages that need no filter to be foreseen.
func (m *Machine) checkSureCopies(topic *entity, messages int) *model.Error {
	// A subscription that is being removed may still have its rule.
	takers := topic.index.DefaultRules() - (topic.children - topic.subscriptions)
	switch copies := int64(messages) * int64(takers); {
	case copies <= 0:
		return nil
	case copies > maxCopiesPerSend:
		return errTooManyCopies(topic)
	default:
		// Growth counts twice, as more that is used and as less that is free. Only the latter includes a plan's reserve.
		return m.checkMemory(topic, copies*(new(plannedCopy).memoryBytes()+lockedBytes)/2)
	}
}
