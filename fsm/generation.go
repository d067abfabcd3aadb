package fsm

import (
	"math"

	"raftbus/fsm/codec"
	"raftbus/fsm/table"
)

// A lost tail of the log may have used numbers beyond ours. These steps jump clear of them.
const (
	sequenceJump = 1 << 40
	lockJump     = 1 << 48
)

// NewGeneration continues from a state that may lack acknowledged entries, as after
// a forced promotion or a restore from backup. It ends every lease, voids every lock
// and moves sequence numbers ahead. It has no effect unless it raises the generation.
type NewGeneration struct {
	Generation uint32
	// PauseTimers stops expiry, schedules and auto-delete until ResumeTimers.
	PauseTimers bool
}

func (g *NewGeneration) code(c *codec.Coder) {
	codec.Uint(c, &g.Generation)
	codec.Bool(c, &g.PauseTimers)
}

func (g *NewGeneration) apply(m *Machine, _ *lease) Result {
	if g.Generation <= m.generation {
		return Result{}
	}
	m.generation, m.timersPaused = g.Generation, m.timersPaused || g.PauseTimers
	// No client is served before this entry, so it takes as long as it needs.
	m.shareEnd = math.MaxInt64
	for _, l := range sortedValues(m.leases) {
		m.endLease(l)
	}
	var locked []table.Key
	for row := range m.unready.From(table.Key{}) {
		if row.Value.waitState == waitLocked {
			locked = append(locked, row.Key)
		}
	}
	for _, key := range locked {
		q := m.queueOfRun(key.Run)
		m.giveBack(q, int64(key.Number), m.takeUnready(q, int64(key.Number)).record)
	}
	m.lastLock += lockJump
	for _, e := range sortedValues(m.entities) {
		e.lastSequence += sequenceJump
	}
	return Result{}
}

// Generation is the last one that NewGeneration set.
func (m *Machine) Generation() uint32 { return m.generation }

// TimersPaused reports whether expiry, schedules and auto-delete wait for ResumeTimers.
func (m *Machine) TimersPaused() bool { return m.timersPaused }

// ResumeTimers lets expiry, schedules and auto-delete run again. Idle time starts anew.
type ResumeTimers struct{}

func (*ResumeTimers) code(*codec.Coder) {}

func (*ResumeTimers) apply(m *Machine, _ *lease) Result {
	if !m.timersPaused {
		return Result{}
	}
	m.timersPaused = false
	for _, e := range sortedValues(m.entities) {
		e.accessedAt = m.now
		m.rewake(e)
	}
	return Result{}
}
