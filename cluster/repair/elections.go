package repair

import (
	"context"
	"fmt"
	"sync"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/cluster/wait"
)

// ElectionGuard keeps a node that may have forgotten entries from electing a leader that lacks them.
// It covers the moments of which no peer has a mark, and applies until the node has caught up:
//   - The node helps elect nobody whose log is behind that of a voter it can reach.
//   - If its log is a copy, it first hears from so many voters that one of them shared each write with it.
type ElectionGuard struct {
	env    host.Env
	folder *datadir.Folder
	group  *group.Group
	// evidence is the folder's CopyEvidence at the start.
	evidence string

	mutex sync.Mutex
	// longest is the longest log among the voters that answered last, and longestSince when it last changed. That is zero until they have been asked.
	longest      consensus.LogEnd
	longestSince time.Time
	// unheard is how many more voters a copy would have had to hear from.
	unheard int
}

// hear takes the answers of one round, by id.
func (g *ElectionGuard) hear(members member.List, answers map[string]report) {
	others := members.Voters().Without(g.group.Raft.ID)
	// A write that this node acknowledged is on Quorum-1 of the others. They must not all be among the silent.
	unheard := min(len(others), len(others)-(members.Quorum()-1)+1)
	var longest consensus.LogEnd
	for _, other := range others {
		if theirs, answered := answers[other.ID]; answered {
			unheard--
			if longest.Compare(theirs.End) < 0 {
				longest = theirs.End
			}
		}
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.unheard = unheard
	if longest != g.longest || g.longestSince.IsZero() {
		g.longest, g.longestSince = longest, time.Now()
	}
}

// MayElect reports whether this node may vote for, or stand as, a candidate whose log ends there.
func (g *ElectionGuard) MayElect(end consensus.LogEnd) bool {
	if g.env.Life.Err() != nil {
		return false
	}
	// The library makes this check too, but not for a repeated vote, and after a snapshot install by a log that is gone.
	if own, err := g.group.Raft.LogEnd(); err != nil || end.Compare(own) < 0 {
		return false
	}
	if g.group.Readiness.HasRegistered() {
		return true
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	switch {
	case g.longestSince.IsZero():
		return false
	case g.evidence != "":
		return g.unheard <= 0 && end.Compare(g.longest) >= 0
	}
	// The voter with the longest log may reach no majority, and must not keep the others waiting for good.
	return end.Compare(g.longest) >= 0 || time.Since(g.longestSince) > 5*g.env.LeaseLimit()
}

// Err says why a copy takes no part in elections, or is nil.
func (g *ElectionGuard) Err() error {
	if g.evidence == "" || g.group.Readiness.HasRegistered() || g.group.Raft.Leader().ID != "" {
		return nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.unheard <= 0 {
		return nil
	}
	return fmt.Errorf("this node's log is a copy, which may lack writes that it acknowledged, so it helps elect no leader until more of the voters answer (%d more). "+
		"Start them. If the copy was made after the node last ran, delete %s and restart it", g.unheard, g.evidence)
}

// run marks the log as the node's own: at once, or if it is a copy, when the node has caught up with a leader.
func (g *ElectionGuard) run(ctx context.Context) {
	for !g.group.Raft.Started() || g.evidence != "" && !g.group.Readiness.HasRegistered() {
		if err := g.Err(); err != nil {
			g.env.Log.WarnRarely("this node does not vote yet", "reason", err)
		}
		if !wait.For(ctx, wait.Tick) {
			return
		}
	}
	if err := g.folder.MarkOriginal(); err != nil {
		g.env.Log.Warn("cannot mark the log, so a copy of it would not be noticed", "error", err)
	}
}
