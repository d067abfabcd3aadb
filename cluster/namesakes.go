package cluster

import (
	"context"
	"fmt"
	"time"

	"raftbus/cluster/control"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
)

const (
	codeNameTaken = "name-taken"
	// restartLimit is how long a member may be away before a node at another address can replace it unasked.
	restartLimit = time.Minute
)

// namesakes is how the leader lets a new node replace the members that have its name. The lock of the membership guards it.
type namesakes struct {
	env   host.Env
	group *group.Group
	calls *control.Client
	// absences has, by id, the members that a new node is waiting to replace.
	absences map[string]absence
}

// absence is the first and the latest of an unbroken run of calls that a member did not answer.
type absence struct{ since, latest time.Time }

// replace removes the earlier members, provided that they are gone. A voter or a replica keeps its place until the newcomer is ready to fill it.
func (n *namesakes) replace(ctx context.Context, earlier member.List, request application, admitted bool) error {
	for i, answer := range n.calls.DescribeEach(ctx, n.env.LeaseLimit(), earlier) {
		if answer.Err == nil {
			delete(n.absences, earlier[i].ID)
			return &control.Error{Code: codeNameTaken, Text: fmt.Sprintf("the name %s belongs to a live member at %s: give this node its own --name",
				earlier[i].Name, answer.Result.Member.Address)}
		}
	}
	for _, dead := range earlier {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !admitted {
			if err := n.checkGone(dead, request); err != nil {
				return err
			}
		}
		if (dead.Voter || dead.Replica) && (!admitted || !request.CaughtUp) {
			continue
		}
		n.env.Log.Info("removing a dead member, whose name a new node has taken", "member", dead.Name, "id", dead.ID)
		if err := n.group.Raft.Remove(ctx, dead.ID); err != nil {
			return err
		}
	}
	return nil
}

// checkGone tells a member that is gone from one that is restarting, while a second node has its name by mistake.
func (n *namesakes) checkGone(silent member.Member, request application) error {
	remedy := fmt.Sprintf("If it is gone for good, run `raftbus node remove %s`. If not, give this node its own --name", silent.Name)
	switch {
	case request.SawNamesake:
		return fmt.Errorf("the member %s does not answer, but it has run at the same time as this node. %s", silent.Name, remedy)
	case request.Rejoins || request.Member.Address == silent.Address:
		return nil
	}
	if left := restartLimit - n.noteAbsent(silent.ID); left > 0 {
		return fmt.Errorf("the member %s at %s may only be restarting, so this node replaces it in %s. %s",
			silent.Name, silent.Address, left.Round(time.Second), remedy)
	}
	return nil
}

// noteAbsent returns how long the member has been seen to be away.
func (n *namesakes) noteAbsent(id string) time.Duration {
	now := time.Now()
	for other, run := range n.absences {
		// Nobody has asked for a while, so the member may have been back meanwhile.
		if now.Sub(run.latest) > 4*n.env.LeaseLimit() {
			delete(n.absences, other)
		}
	}
	run, known := n.absences[id]
	if !known {
		run.since = now
	}
	run.latest = now
	n.absences[id] = run
	return now.Sub(run.since)
}
