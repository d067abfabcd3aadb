package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

// The machine has two times. Schedules, expiry and idleness wait for a moment of m.now, which RewindTime can set
// back. Locks, retries, duplicate windows and the machine's own work last for a span, so they are in steady time, which
// never goes back. A rewind therefore moves no deadline, however many there are. Until the first, the two are equal.

func (m *Machine) steadyNow() message.Time { return m.now + m.rewound }

// steadyAfter is the steady time at which a span ends that begins now.
func (m *Machine) steadyAfter(span message.Duration) message.Time { return m.now.Add(span) + m.rewound }

// momentOf converts a deadline in steady time to the time that clients see. Zero stays zero, which is no deadline.
func (m *Machine) momentOf(steady message.Time) message.Time {
	if steady == 0 {
		return 0
	}
	return max(steady-m.rewound, 1)
}

// RewindTime sets the machine's time back, after it has followed clocks that were ahead. No stamp can do that.
//
// What waits for a span keeps what was left of it, and what waits for a moment keeps that moment.
// So nothing comes earlier than it would have.
type RewindTime struct{ To message.Time }

func (r *RewindTime) code(c *codec.Coder) { codec.Int(c, &r.To) }

func (r *RewindTime) apply(m *Machine, _ *lease) Result {
	if r.To > 0 && r.To < m.now {
		m.now, m.rewound = r.To, m.steadyNow()-r.To
		m.carryOut(new(rewindingEntities))
	}
	return Result{}
}

// rewindingEntities brings back the times from which idleness counts. Until it reaches an entity, that can only be deleted too late.
type rewindingEntities struct{ entityWalk }

func (*rewindingEntities) lane() laneID { return rewindLane }

func (rewinding *rewindingEntities) apply(m *Machine, _ *lease) Result {
	done := rewinding.run(m, func(e *entity) {
		e.accessedAt, e.updatedAt = min(e.accessedAt, m.now), min(e.updatedAt, m.now)
		if e.idleCheckAt != 0 && !e.deleted {
			m.armIdleCheck(e)
		}
	})
	return restUnless(done, rewinding)
}
