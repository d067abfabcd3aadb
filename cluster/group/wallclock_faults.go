//go:build faults

package group

import (
	"os"
	"time"

	"raftbus/fsm/message"
)

var clockLink = os.Getenv("FAULTS_CLOCK_LINK")

// wallClock is wrong by the duration that the fault harness has made the target of a symbolic link.
func wallClock(now time.Time) message.Time {
	target, _ := os.Readlink(clockLink)
	offset, _ := time.ParseDuration(target)
	return message.TimeOf(now.Add(offset))
}
