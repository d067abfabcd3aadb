package group

import (
	"testing"
	"time"

	"raftbus/fsm/message"
)

func TestStamps(t *testing.T) {
	const start, hour = message.Time(1_000_000_000), message.Time(message.Hour)
	origin := time.Now()
	// Any jump that peers confirm has lasted long enough.
	stamps := stamper{behind: time.Second}
	for i, step := range []struct {
		why                        string
		wall, log, confirmed, want message.Time
	}{
		{"a new cluster takes the wall clock", start, 0, 0, start},
		{"a small step ahead is followed", start + 1500, start, 0, start + 1500},
		{"behind the log, time advances by itself", start - hour, start, 0, start + 2500},
		{"a jump that no peer confirms is ignored", start + hour, start, 0, start + 3500},
		{"a jump is taken as far as peers confirm it", start + 2*hour, start, start + hour, start + hour},
		{"the log's own time is a floor", start, start + 3*hour, 0, start + 3*hour},
	} {
		now := origin.Add(time.Duration(i) * time.Second)
		if got := stamps.next(now, step.wall, step.log, func() message.Time { return step.confirmed }); got != step.want {
			t.Fatalf("%s: got %d, want %d", step.why, got, step.want)
		}
	}
}

// clockedLeader drives a stamper as a timekeeper does, in made-up time.
type clockedLeader struct {
	stamper
	origin, now time.Time
	rewinds     bool
}

const rightOrigin = message.Time(1_800_000_000_000)

// run passes a span in which the leader's clock and the majority's are wrong by so much, and returns how wrong the last stamp is.
func (l *clockedLeader) run(span time.Duration, own, majority message.Duration) (wrongBy message.Duration) {
	const step = 250 * time.Millisecond
	for range span / step {
		l.now = l.now.Add(step)
		right := rightOrigin.Add(message.DurationOf(l.now.Sub(l.origin)))
		seen := clocks{own: right.Add(own), reached: right.Add(majority), notPassed: right.Add(majority)}
		if to := l.review(l.now, step, seen); to != 0 && l.rewinds {
			l.rewind(l.now, to)
		}
		wrongBy = l.next(l.now, seen.own, 0, func() message.Time { return seen.reached }).Sub(right)
	}
	return wrongBy
}

func TestTimeIsRightAgainOnceTheClocksAre(t *testing.T) {
	const hour, second, unset = message.Hour, message.Second, -50 * 365 * message.Day
	type phase struct {
		span                time.Duration
		own, majority, want message.Duration
	}
	for name, test := range map[string]struct {
		version1 bool
		phases   []phase
	}{
		"a moment ahead changes nothing":     {phases: []phase{{2 * time.Second, hour, hour, 0}, {time.Second, 0, 0, 0}}},
		"a moment behind changes nothing":    {phases: []phase{{2 * time.Second, -hour, -hour, 0}, {time.Second, 0, 0, 0}}},
		"a lasting jump is followed, twice":  {phases: []phase{{4 * time.Second, hour, hour, hour}, {4 * time.Second, 0, 0, 0}}},
		"the leader's clock alone is not":    {phases: []phase{{time.Minute, hour, 0, 0}, {time.Minute, -hour, 0, 0}}},
		"nor are the others' without it":     {phases: []phase{{time.Minute, 0, hour, 0}, {time.Minute, 0, -hour, 0}}},
		"clocks that were never set are not": {phases: []phase{{time.Minute, unset, unset, 0}}},
		"a small lead is lost slowly":        {phases: []phase{{time.Second, 4 * second, 0, 4 * second}, {10 * time.Second, 0, 0, 3 * second}, {time.Minute, 0, 0, 0}}},
		"so is any lead without a rewind":    {true, []phase{{4 * time.Second, hour, hour, hour}, {5 * time.Hour, 0, 0, hour / 2}, {6 * time.Hour, 0, 0, 0}}},
	} {
		origin := time.Now()
		leader := &clockedLeader{stamper: stamper{patience: 3 * time.Second}, origin: origin, now: origin, rewinds: !test.version1}
		leader.run(time.Second, 0, 0)
		for i, phase := range test.phases {
			if got := leader.run(phase.span, phase.own, phase.majority); max(got-phase.want, phase.want-got) > tolerance {
				t.Errorf("%s: after phase %d the time is wrong by %s, want %s", name, i+1, got.Std(), phase.want.Std())
			}
		}
	}
}
