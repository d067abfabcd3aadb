package group

import (
	"sync"
	"time"

	"raftbus/fsm/message"
)

// maxUnconfirmedJump is how far the leader's wall clock alone may move the log's time ahead.
const maxUnconfirmedJump = 5 * message.Second

// reading is a time, and the moment on the monotonic clock when it was read.
type reading struct {
	value message.Time
	taken time.Time
}

// carried is the time at a later moment. An unset reading stays zero.
func (r reading) carried(now time.Time) message.Time {
	if r.value == 0 {
		return 0
	}
	return r.value.Add(message.DurationOf(now.Sub(r.taken)))
}

// clock follows the stamps in the log, and never goes back.
type clock struct {
	mutex sync.Mutex
	last  reading
	floor message.Time
}

func (c *clock) set(stamp message.Time) {
	now := time.Now()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.floor, c.last = max(c.floor, c.last.carried(now)), reading{stamp, now}
}

// logTime is zero before the first entry.
func (c *clock) logTime(now time.Time) message.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return max(c.floor, c.last.carried(now))
}

func (c *clock) now() message.Time {
	now := time.Now()
	if known := c.logTime(now); known != 0 {
		return known
	}
	return wallClock(now)
}

// stamper chooses the leader's stamps.
type stamper struct{ anchor reading }

// next follows the wall clock where it can. While that is behind, or far ahead of both the log and
// what confirmed returns, time advances from the last stamp by the monotonic clock instead.
func (s *stamper) next(now time.Time, wall, logTime message.Time, confirmed func() message.Time) message.Time {
	carried := s.anchor.carried(now)
	if least := max(carried, logTime); least != 0 && wall.Sub(least) > maxUnconfirmedJump {
		wall = min(wall, confirmed())
	}
	// Moving the anchor loses a fraction of a millisecond, so it stays put while it is ahead.
	if best := max(wall, logTime); best > carried {
		s.anchor = reading{best, now}
		return best
	}
	return carried
}
