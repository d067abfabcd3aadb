package group

import (
	"time"

	"raftbus/fsm/message"
)

const (
	// maxUnconfirmedJump is how far the leader's wall clock alone may move the log's time ahead.
	// A greater difference, in either direction, takes a majority's clocks.
	maxUnconfirmedJump = 5 * message.Second
	// tolerance is how far the log's time may be ahead of the clocks with nothing done about it.
	tolerance = 250 * message.Millisecond
	// slowdown says that the log's time loses one part in so many while it is ahead.
	slowdown = 10
	// earliestCredible is 1 January 2025. A clock that shows less has not been set since its machine started.
	earliestCredible message.Time = 1_735_689_600_000
)

// clocks is what the voters' wall clocks show at one moment.
type clocks struct {
	// own is the leader's.
	own message.Time
	// reached is the latest time that a majority has reached, and notPassed the earliest that a majority has not passed.
	// Each is zero if too few are known.
	reached, notPassed message.Time
}

// stamper chooses the stamps of one run of a leader.
//
// It follows the leader's wall clock while that is near the log's time. Otherwise time advances from the last
// stamp by the monotonic clock, until a majority's clocks have shown another time for as long as patience.
// A clock that is wrong on one node, or for a moment on all, therefore changes nothing.
type stamper struct {
	patience time.Duration
	anchor   reading
	// inStep is set once a stamp has been near the wall clock. Before that, a jump ahead is no
	// surprise, since the cluster may have been down, and it is taken as soon as a majority confirms it.
	inStep bool
	// behind and ahead are how long a majority's clocks have been far ahead of the log's time, or far behind it.
	behind, ahead time.Duration
}

// next returns a stamp. logTime, unless it is zero, is the least.
func (s *stamper) next(now time.Time, wall, logTime message.Time, confirmed func() message.Time) message.Time {
	carried := s.anchor.carried(now)
	least := max(carried, logTime)
	switch {
	case least == 0 || wall.Sub(least) <= maxUnconfirmedJump:
		s.inStep = s.inStep || least == 0 || least.Sub(wall) <= maxUnconfirmedJump
	case s.inStep && s.behind <= s.patience:
		wall = 0
	default:
		wall = min(wall, confirmed())
	}
	// Moving the anchor loses a fraction of a millisecond, so it stays put while it is ahead.
	if best := max(wall, logTime); best > carried {
		s.anchor = reading{best, now}
		return best
	}
	return carried
}

// review compares the log's time with the clocks, after a span. While that time is ahead, it makes it run slowly.
// If it has been far ahead for long, review returns the time to go back to, and otherwise zero.
func (s *stamper) review(now time.Time, span time.Duration, seen clocks) (rewindTo message.Time) {
	current := s.anchor.carried(now)
	// The leader's own clock counts too, or the next stamp would follow it ahead again.
	right := max(seen.own, seen.notPassed)
	var lead message.Duration
	if seen.notPassed != 0 && right >= earliestCredible {
		lead = current.Sub(right)
	}
	s.behind = lengthened(s.behind, span, min(seen.own, seen.reached).Sub(current) > maxUnconfirmedJump)
	s.ahead = lengthened(s.ahead, span, lead > maxUnconfirmedJump)
	if lead > tolerance {
		s.anchor.value = s.anchor.value.Add(-message.DurationOf(span / slowdown))
	}
	if s.ahead > s.patience {
		return right
	}
	return 0
}

// rewind makes the stamps go on from an earlier time.
func (s *stamper) rewind(now time.Time, to message.Time) {
	s.anchor, s.ahead = reading{to, now}, 0
}

func lengthened(total, span time.Duration, goesOn bool) time.Duration {
	if !goesOn {
		return 0
	}
	return total + span
}
