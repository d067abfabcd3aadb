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
	"raftbus/cluster/rival"
)

var callAdmit = control.Call[application, control.Nothing]{Name: "admit"}

// application is a node's request to be a member, as described.
type application struct {
	Member member.Member `json:"member"`
	// CaughtUp means that the node has applied an entry of its own, and is keeping up.
	CaughtUp bool `json:"caughtUp"`
	// MachineVersion is the highest that the node supports. The first release leaves it out.
	MachineVersion uint32 `json:"machineVersion,omitempty"`
	// Empty means that the node has no log yet.
	Empty bool `json:"empty,omitempty"`
	// NewRegion is the node's flag.
	NewRegion bool `json:"newRegion,omitempty"`
	// Rejoins means that the node has set aside the data of the member that it replaces. SawNamesake means
	// the opposite: it has run at the same time as a member of its name.
	Rejoins     bool `json:"rejoins,omitempty"`
	SawNamesake bool `json:"sawNamesake,omitempty"`
}

// admission is the leader's answer to applications. A new node gets the log but no vote. Once it has caught
// up it takes the place of any dead member of the same name, and unless it is a replica it becomes a voter.
type admission struct {
	env       host.Env
	folder    *datadir.Folder
	group     *group.Group
	calls     *control.Client
	regions   *geo.Regions
	namesakes *namesakes
	tenant    *tenant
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
	} else if err := checkNotRemoved(ctx, a.group, request); err != nil {
		return err
	}
	// The handshake asked this too, but an upgrade may have been finalized since. For a new node
	// of an earlier release, checkNotRemoved has waited for every entry that an earlier leader left in the log.
	if inForce := a.folder.Identity().Version(); max(request.MachineVersion, 1) < inForce {
		return fmt.Errorf("the cluster is at machine version %d, which %s does not support: run a newer release of raftbus there", inForce, node.Name)
	}
	if !isMember {
		node.Replica = a.tenant.asksForReplica(node, a.regions.Name(), a.regions.Promoting())
		node.Replica = a.regions.JoinsAsReplica(members, node)
	}
	if err := a.checkRecord(ctx, members, listed, node, request); err != nil {
		return err
	}
	caughtUp := isMember && request.CaughtUp
	if !listed.Voter {
		if err := a.namesakes.replace(ctx, members.Namesakes(node), request, isMember); err != nil {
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

// checkRecord refuses an address or a region that the node should not have. listed is zero for a new node.
func (a admission) checkRecord(ctx context.Context, members member.List, listed, node member.Member, request application) error {
	if listed.ID == "" || listed.Region != node.Region {
		// A node of the first release, which sends no version, has no --new-region.
		meant := request.NewRegion || request.MachineVersion == 0
		if err := a.regions.CheckRegion(members, node, meant); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, a.env.SilenceLimit())
	defer cancel()
	return rival.CheckMove(ctx, a.calls, listed, node.Address)
}
