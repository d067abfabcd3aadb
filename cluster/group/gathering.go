package group

import "time"

// longestGathering keeps one slow commit from delaying the next by much.
const longestGathering = 2 * time.Millisecond

// gathering is the short wait after a commit, for the commands that answer it.
//
// A client that has one operation in flight starts the next as soon as it hears of the commit, and a receiver settles
// what the commit gave it. If the first of them to arrive got an entry to itself, all others would wait for two
// commits, and go on doing so. So an entry waits until as many commands have come as were under way at each of the last
// two commits. It takes two, so that a lone client does not wait whenever its last step had more commands than this one.
//
// To wait longer than a commit takes would cost more than it could save. A command that finds the log quiet never waits.
type gathering struct {
	// underWay counts the commands of the last entry, and those that came while it was in flight.
	underWay int
	commands int
	until    time.Time
}

// begin is called when an entry has been applied.
func (g *gathering) begin(committed commit, waiting int, now time.Time) {
	underWay := committed.commands + waiting
	*g = gathering{underWay, min(underWay, g.underWay, entryCommands), now.Add(min(committed.took, longestGathering))}
}

// left is how much longer to wait with what is queued, or zero.
func (g *gathering) left(queued queueSize, now time.Time) time.Duration {
	if queued.commands == 0 || queued.commands >= g.commands || queued.bytes >= overlapBytes {
		return 0
	}
	return max(g.until.Sub(now), 0)
}
