//go:build !faults

package group

import (
	"time"

	"raftbus/fsm/message"
)

// wallClock is the one place where this machine's time of day is read.
func wallClock(now time.Time) message.Time { return message.TimeOf(now) }
