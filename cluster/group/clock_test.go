package group

import (
	"testing"
	"time"

	"raftbus/fsm/message"
)

func TestStamps(t *testing.T) {
	const start, hour = message.Time(1_000_000_000), message.Time(message.Hour)
	origin := time.Now()
	var stamps stamper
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
