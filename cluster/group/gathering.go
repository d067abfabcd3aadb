package group

import "time"

// longestGathering keeps one slow commit from delaying the next by much.
const longestGathering = 2 * time.Millisecond

// gathering is the short wait after a commit, for the commands that answer it.
//
// A client that has one operation in flight starts the next as soon as it hears of the commit, and a receiver settles
// what the commit gave it. If the first of them to arrive got an entry to itself, all others would wait for two
// commits, and go on doing so. So an entry waits until as many commands have come as the last one had.
// The wait ends half a commit after that one, so a command that finds the log quiet never waits.
type gathering struct {
	commands int
	until    time.Time
}

// gatherAfter begins when an entry has been applied. waiting counts the commands that came while it was in flight.
func gatherAfter(committed commit, waiting int, now time.Time) gathering {
	return gathering{commands: min(committed.commands+waiting, entryCommands), until: now.Add(min(committed.took/2, longestGathering))}
}

// left is how much longer to wait with what is queued, or zero.
func (g gathering) left(queued queueSize, now time.Time) time.Duration {
	if queued.commands == 0 || queued.commands >= g.commands || queued.bytes >= overlapBytes {
		return 0
	}
	return max(g.until.Sub(now), 0)
}
