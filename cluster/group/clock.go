package group

import (
	"sync"
	"time"

	"raftbus/fsm/message"
)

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

// clock follows the machine's time between entries. It goes back only when that does.
type clock struct {
	mutex sync.Mutex
	last  reading
	floor message.Time
}

func (c *clock) set(machineTime message.Time) {
	now := time.Now()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.floor = max(c.floor, c.last.carried(now))
	if machineTime < c.last.value {
		c.floor = 0
	}
	c.last = reading{machineTime, now}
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
