package broker

import (
	"errors"
	"math"
	"slices"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// maxRechecks bounds the messages that have come back, and that a selector remembers one by one.
const maxRechecks = 1024

// selector is how far one receiver's selector has come in its queue. It looks at a message once, and
// again only if that comes back. Only its scanner's goroutine uses the fields after scanner.
type selector struct {
	receiver *Receiver
	matcher  *matcher
	scanner  *scanner

	// next is the lowest sequence number that the scan has not reached. rechecks are lower, and ascend.
	next     int64
	rechecks []int64
	// picking is set while a Pick has no answer.
	picking bool
	// probe is done once the scan has passed probeThrough, or there is no more credit.
	probe        *probe
	probeThrough int64
}

// recheck notes messages that have become ready. They ascend.
func (s *selector) recheck(sequences []int64) {
	passed, _ := slices.BinarySearch(sequences, s.next)
	if passed == 0 {
		return
	}
	s.rechecks = append(s.rechecks, sequences[:min(passed, maxRechecks+1)]...)
	slices.Sort(s.rechecks)
	s.rechecks = slices.Compact(s.rechecks)
	if len(s.rechecks) > maxRechecks {
		s.rewind(s.rechecks[maxRechecks])
	}
}

// rewind has the scan go on from an earlier sequence number.
func (s *selector) rewind(to int64) {
	kept, _ := slices.BinarySearch(s.rechecks, to)
	s.next, s.rechecks = min(s.next, to), s.rechecks[:kept]
}

// advance notes that all messages up to a sequence number have been looked at.
func (s *selector) advance(through int64) {
	done, _ := slices.BinarySearch(s.rechecks, through+1)
	s.next, s.rechecks = max(s.next, through+1), slices.Delete(s.rechecks, 0, done)
}

// candidates lists the next ready messages, unless the receiver has no credit.
func (s *selector) candidates(list []model.Envelope) (_ []model.Envelope, credit int) {
	r := s.receiver
	r.client.broker.group.View(func(m *fsm.Machine) {
		if credit = m.SelectorCredit(r.stream.Epoch(), r.id); credit == 0 {
			return
		}
		for i := 0; i < len(s.rechecks) && len(list) < cap(list); i++ {
			list = m.AppendReady(list, r.queue, s.rechecks[i], s.rechecks[i])
		}
		list = m.AppendReady(list, r.queue, s.next, math.MaxInt64)
	})
	return list, credit
}

// scan looks at one slice of messages, and returns those that it wants. It passes over those that other selectors are
// picking, since they are reported again if that fails. exhausted means that there is nothing more to do for now.
func (s *selector) scan(buffer []model.Envelope, taken map[int64]struct{}, recent *recentProperties) (wanted []fsm.Picked, exhausted bool, err error) {
	candidates, credit := s.candidates(buffer)
	if credit == 0 {
		return nil, true, nil
	}
	if len(candidates) == 0 {
		s.rechecks = nil
		return nil, true, nil
	}
	var through int64
	for i, began := 0, time.Now(); i < len(candidates) && len(wanted) < credit; i++ {
		envelope := &candidates[i]
		through = envelope.Sequence
		if _, isTaken := taken[through]; isTaken || s.matcher.excludes(envelope) {
			continue
		}
		// A message that has been changed meanwhile is reported when it is ready again.
		matched, err := s.matcher.matches(envelope, recent)
		if err != nil && !errors.Is(err, errGone) {
			return nil, true, err
		}
		if matched {
			wanted = append(wanted, fsm.Picked{Sequence: through, Patch: envelope.Patch, Deliveries: envelope.Deliveries})
		}
		if time.Since(began) > sliceTime {
			break
		}
	}
	s.advance(through)
	return wanted, false, nil
}

// finishProbe follows a scan that picked nothing. Messages that keep arriving do not hold a probe up.
func (s *selector) finishProbe(exhausted bool) {
	if s.probe != nil && (exhausted || len(s.rechecks) == 0 && s.next > s.probeThrough) {
		s.probe.finish()
		s.probe = nil
	}
}
