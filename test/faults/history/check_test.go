package history

import (
	"slices"
	"testing"
	"time"
)

const (
	plain = iota
	other
	unique
	lossy
)

// story writes a history in which each step takes 10 ms, and clients and broker share a clock that starts at zero.
type story struct {
	*History
	now Moment
}

func (s *story) request(outcome Outcome) Request {
	s.now += 10 * time.Millisecond
	return Request{s.now - time.Millisecond, s.now, outcome}
}

func (s *story) send(outcome Outcome, entities ...int) *Message {
	m := s.AddMessage(Message{Send: s.request(outcome)})
	for _, entity := range entities {
		m.Entities |= 1 << entity
	}
	return m
}

func (s *story) deliver(m *Message, entity int, action Action, outcome Outcome) *Delivery {
	received := s.request(Unknown).End
	d := s.AddDelivery(Delivery{
		Message: m.ID, Entity: entity, Sequence: int64(m.ID), EnqueuedAt: m.Send.Start.Milliseconds(),
		Received: received, LockedUntil: (received + s.LockDuration).Milliseconds(), Action: action,
	})
	if action != None {
		d.Settle = s.request(outcome)
	}
	return d
}

func (s *story) consume(m *Message, entity int) *Delivery {
	return s.deliver(m, entity, Complete, Acknowledged)
}

func (s *story) hold(found int, write Outcome) *Hold {
	accepted := s.request(Unknown).End
	return s.AddHold(Hold{
		Session: "s", Accepted: accepted, LockedUntil: (accepted + s.LockDuration).Milliseconds(),
		Found: found, Read: s.request(Acknowledged), Write: s.request(write),
	})
}

// takeOver has a message completed after its session was taken over, by the first holder (0) or the second (1).
func (s *story) takeOver(settler int) {
	first := s.hold(0, Refused)
	d := s.deliver(s.send(Acknowledged, plain), plain, None, Unknown)
	holds := []*Hold{first, s.hold(0, Refused)}
	d.Hold, d.SettledIn, d.Action, d.Settle = first.ID, holds[settler].ID, Complete, s.request(Acknowledged)
}

func (s *story) wait() { s.now += s.LockDuration }

func (s *story) sessionPair() (first, second *Message) {
	first, second = s.send(Acknowledged, plain), s.send(Acknowledged, plain)
	first.Session, second.Session = "s", "s"
	return first, second
}

// transaction completes a new message and sends another, with an unknown outcome.
func (s *story) transaction() (input, output *Message) {
	input, output = s.send(Acknowledged, plain), s.send(Unknown, other)
	s.deliver(input, plain, Complete, Unknown).Transaction = output.Group
	s.wait()
	return input, output
}

func (s *story) scheduled(after time.Duration) *Message {
	m := s.send(Acknowledged, plain)
	m.Due = (s.now + after).Milliseconds()
	return m
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		name, want string
		tell       func(s *story)
	}{
		{"a message is consumed", "", func(s *story) { s.consume(s.send(Acknowledged, plain), plain) }},
		{"an unknown send arrives or not", "", func(s *story) { s.send(Unknown, plain); s.consume(s.send(Unknown, plain), plain) }},
		{"an unknown complete takes effect", "", func(s *story) { s.deliver(s.send(Acknowledged, plain), plain, Complete, Unknown) }},
		{"a lock of before a forced promotion arrives after it", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			late := s.deliver(m, plain, None, Unknown)
			s.voidings = append(s.voidings, s.request(Acknowledged))
			late.Received = s.request(Unknown).End
			s.consume(m, plain)
		}},
		{"two locks are granted after a forced promotion", "I4", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.voidings = append(s.voidings, s.request(Acknowledged))
			s.deliver(m, plain, None, Unknown)
			s.consume(m, plain)
		}},
		{"a lock runs out", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, Complete, Unknown)
			s.wait()
			s.consume(m, plain)
		}},
		{"an old lock arrives late", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			old := s.deliver(m, plain, None, Unknown)
			s.wait()
			old.Received = s.consume(m, plain).Settle.End + 1
		}},
		{"abandoned, dead-lettered and consumed", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, Abandon, Acknowledged)
			s.deliver(m, plain, DeadLetter, Acknowledged).Count = 1
			last := s.consume(m, plain)
			last.Count, last.Dead = 1, true
		}},
		{"deferred and fetched", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, Defer, Acknowledged)
			last := s.consume(m, plain)
			last.Count, last.Fetched = 1, true
		}},
		{"a renewed lock runs out", "", func(s *story) {
			m := s.send(Acknowledged, plain)
			first := s.deliver(m, plain, None, Unknown)
			first.RenewedUntil = first.LockedUntil + 1000
			s.wait()
			s.wait()
			s.consume(m, plain)
		}},
		{"an undrained run loses nothing", "", func(s *story) { s.send(Acknowledged, plain); s.Drained = false }},
		{"receive-and-delete loses one in flight", "", func(s *story) { s.send(Acknowledged, lossy); s.AddInFlight(lossy, 1) }},
		{"a cancelled message stays away", "", func(s *story) { s.scheduled(time.Second).Cancel = s.request(Acknowledged) }},
		{"a transaction commits", "", func(s *story) { _, output := s.transaction(); s.consume(output, other) }},
		{"a transaction fails", "", func(s *story) { input, _ := s.transaction(); s.consume(input, plain) }},
		{"session state is read back", "", func(s *story) { s.hold(s.hold(s.hold(0, Acknowledged).ID, Unknown).ID, Refused) }},
		{"the clocks jumped", "", func(s *story) {
			s.leads = []Lead{{By: time.Minute}}
			s.consume(s.send(Acknowledged, plain), plain).EnqueuedAt += 50_000
		}},

		{"lost", "I1", func(s *story) { s.send(Acknowledged, plain) }},
		{"lost in one subscription", "I1", func(s *story) { s.consume(s.send(Acknowledged, plain, other), plain) }},
		{"lost after a refused complete", "I1", func(s *story) { s.deliver(s.send(Acknowledged, plain), plain, Complete, Refused) }},
		{"lost on the way to the dead letters", "I1", func(s *story) { s.deliver(s.send(Acknowledged, plain), plain, DeadLetter, Acknowledged) }},
		{"lost with none in flight", "I1", func(s *story) { s.send(Acknowledged, lossy) }},
		{"delivered though cancelled", "I1", func(s *story) {
			m := s.scheduled(time.Second)
			m.Cancel = s.request(Acknowledged)
			s.wait()
			s.consume(m, plain)
		}},
		{"completed by a transaction that sent nothing", "I1", func(s *story) { s.transaction() }},
		{"never sent", "I2", func(s *story) { s.consume(&Message{ID: 9}, plain) }},
		{"past a filter", "I2", func(s *story) { s.consume(s.send(Unknown, plain), other) }},
		{"refused", "I2", func(s *story) { s.consume(s.send(Refused, plain), plain) }},
		{"from another namespace", "I14", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).Foreign = true }},
		{"changed", "I2", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).Changed = true }},
		{"doubled", "I2", func(s *story) { m := s.send(Acknowledged, plain); s.consume(m, plain); s.consume(m, plain).Sequence++ }},
		{"locked after its complete", "I3", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.consume(m, plain)
			s.wait()
			s.deliver(m, plain, None, Unknown)
		}},
		{"two live locks", "I4", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, None, Unknown)
			s.consume(m, plain)
		}},
		{"a renewal is forgotten", "I4", func(s *story) {
			m := s.send(Acknowledged, plain)
			first := s.deliver(m, plain, None, Unknown)
			first.RenewedUntil = first.LockedUntil + 1000
			s.wait()
			s.consume(m, plain)
		}},
		{"a deferral is forgotten", "I4", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, Defer, Acknowledged)
			s.consume(m, plain).Count = 1
		}},
		{"fetched and never deferred", "I4", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).Fetched = true }},
		{"lost once deferred", "I1", func(s *story) { s.deliver(s.send(Acknowledged, plain), plain, Defer, Acknowledged) }},
		{"a renewal shortens the lock", "I8", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).RenewedUntil = 1 }},
		{"a successor settles", "", func(s *story) { s.takeOver(1) }},
		{"a former holder settles", "I4", func(s *story) { s.takeOver(0) }},
		{"two holders", "I4", func(s *story) {
			first := s.hold(0, Unknown)
			s.hold(0, Refused)
			first.Write = s.request(Acknowledged)
		}},
		{"a sequence number twice", "I5", func(s *story) {
			s.consume(s.send(Acknowledged, plain), plain)
			s.consume(s.send(Acknowledged, plain), plain).Sequence--
		}},
		{"sequence numbers fall", "I5", func(s *story) {
			first := s.consume(s.send(Acknowledged, plain), plain)
			second := s.consume(s.send(Acknowledged, plain), plain)
			first.Sequence, first.EnqueuedAt = 3, second.EnqueuedAt
		}},
		{"a session out of order", "I5", func(s *story) {
			first, second := s.sessionPair()
			hold := s.hold(0, Refused)
			s.consume(second, plain).Hold = hold.ID
			s.consume(first, plain).Hold = hold.ID
		}},
		{"session state lost", "I5", func(s *story) { s.hold(0, Acknowledged); s.hold(0, Refused) }},
		{"session state stale", "I5", func(s *story) { old := s.hold(0, Acknowledged); s.hold(old.ID, Acknowledged); s.hold(old.ID, Refused) }},
		{"refused session state", "I5", func(s *story) { s.hold(s.hold(0, Refused).ID, Refused) }},
		{"a duplicate", "I6", func(s *story) {
			m := s.send(Acknowledged, unique)
			s.consume(m, unique)
			s.consume(m, unique).Sequence++
		}},
		{"half a batch", "I7", func(s *story) { m := s.send(Unknown, plain); s.send(Unknown, plain).Group = m.ID; s.consume(m, plain) }},
		{"half a fan-out", "I7", func(s *story) { s.consume(s.send(Unknown, plain, other), plain) }},
		{"half a transaction", "I7", func(s *story) { input, output := s.transaction(); s.consume(output, other); s.consume(input, plain) }},
		{"dead for no reason", "I7", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).Dead = true }},
		{"alive after dead-lettering", "I7", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, DeadLetter, Acknowledged)
			s.consume(m, plain)
		}},
		{"an abandon not counted", "I8", func(s *story) {
			m := s.send(Acknowledged, plain)
			s.deliver(m, plain, Abandon, Acknowledged)
			s.consume(m, plain)
		}},
		{"early", "I8", func(s *story) { s.consume(s.scheduled(time.Second), plain) }},
		{"time goes back", "I8", func(s *story) {
			s.consume(s.send(Acknowledged, plain), plain)
			s.consume(s.send(Acknowledged, plain), plain).EnqueuedAt = 0
		}},
		{"time leaps ahead", "I8", func(s *story) { s.consume(s.send(Acknowledged, plain), plain).EnqueuedAt += 50_000 }},
		{"seen while running", "I11", func(s *story) { s.Report("I11", "no send succeeded") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &story{History: &History{Origin: time.UnixMilli(0), LockDuration: 5 * time.Second, Drained: true, Entities: []Entity{
				plain: {Path: "plain", MaxDeliveries: 3}, other: {Path: "other"}, unique: {Path: "unique", Deduplicates: true}, lossy: {Path: "lossy", Deletes: true},
			}}}
			c.tell(s)
			violations := s.Check()
			if (c.want == "") != (len(violations) == 0) || slices.ContainsFunc(violations, func(v Violation) bool { return v.Invariant != c.want }) {
				t.Errorf("got %v, want a violation of %q alone", violations, c.want)
			}
		})
	}
}
