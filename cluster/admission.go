package cluster

import (
	"context"
	"fmt"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/geo"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
)

var callAdmit = control.Call[application, control.Nothing]{Name: "admit"}

// application is a node's request to be a member, as described.
type application struct {
	Member member.Member `json:"member"`
	// CaughtUp means that the node has applied an entry of its own, and is keeping up.
	CaughtUp bool `json:"caughtUp"`
	// MachineVersion is the highest that the node supports. The first release leaves it out.
	MachineVersion uint32 `json:"machineVersion,omitempty"`
}

// admission is the leader's answer to applications. A new node gets the log but no vote. Once it has caught
// up it takes the place of any dead member of the same name, and unless it is a replica it becomes a voter.
type admission struct {
	env     host.Env
	folder  *datadir.Folder
	group   *group.Group
	calls   *control.Client
	regions *geo.Regions
}

func (a admission) admit(ctx context.Context, request application) (control.Nothing, error) {
	return control.Nothing{}, a.group.Membership.TryChange(func() error { return a.decide(ctx, request) })
}

func (a admission) decide(ctx context.Context, request application) error {
	raft, node := a.group.Raft, request.Member
	members := raft.Members()
	listed, isMember := members.Find(node.ID)
	if isMember {
		node.Replica, node.Voter = listed.Replica, listed.Voter
	} else if err := checkNotRemoved(ctx, a.group, node); err != nil {
		return err
	}
	// The handshake asked this too, but an upgrade may have been finalized since. For a new
	// node, checkNotRemoved has waited for every entry that an earlier leader left in the log.
	if inForce := a.folder.Identity().Version(); max(request.MachineVersion, 1) < inForce {
		return fmt.Errorf("the cluster is at machine version %d, which %s does not support: run a newer release of raftbus there", inForce, node.Name)
	}
	if !isMember {
		node.Replica = a.regions.JoinsAsReplica(members, node)
	}
	caughtUp := isMember && request.CaughtUp
	if !listed.Voter {
		if err := a.displace(ctx, members.Namesakes(node), caughtUp); err != nil {
			return err
		}
	}
	switch {
	case caughtUp && !node.Voter && !node.Replica:
		a.env.Log.Info("giving a vote to a member that has caught up", "member", node.Name)
		return raft.AddVoter(ctx, node)
	case node != listed:
		a.env.Log.Info("recording a member", "member", node.Name, "address", node.Address, "new", !isMember)
		return raft.Record(ctx, node)
	}
	return nil
}

// displace removes the members whose name a newcomer has taken, provided that they are gone.
// A voter or a replica keeps its place until the newcomer is ready to fill it.
func (a admission) displace(ctx context.Context, earlier member.List, caughtUp bool) error {
	for i, answer := range a.calls.DescribeEach(ctx, a.env.LeaseLimit(), earlier) {
		if answer.Err == nil {
			return fmt.Errorf("the name %s belongs to a live member at %s: give this node its own --name", earlier[i].Name, answer.Result.Member.Address)
		}
	}
	for _, dead := range earlier {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if (dead.Voter || dead.Replica) && !caughtUp {
			continue
		}
		a.env.Log.Info("removing a dead member, whose name a new node has taken", "member", dead.Name, "id", dead.ID)
		if err := a.group.Raft.Remove(ctx, dead.ID); err != nil {
			return err
		}
	}
	return nil
}
