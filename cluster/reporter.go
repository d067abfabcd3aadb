package cluster

import (
	"cmp"
	"context"
	"slices"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/cluster/repair"
	"raftbus/fsm"
)

// reporter describes this node to its peers, and the cluster to an operator. It only reads from the other parts.
type reporter struct {
	env       host.Env
	folder    *datadir.Folder
	group     *group.Group
	calls     *control.Client
	book      *addressBook
	version   string
	self      ownRecord
	health    health
	formation *formation
	hashes    *repair.Hashes
	disk      *diskGauge
	budgets   *budgetKeeper
	upgrader  *upgrader
}

func (r *reporter) describe(context.Context, control.Nothing) (control.Description, error) {
	own, leader := r.folder.Identity(), r.group.Raft.Leader().ID
	described := control.Description{
		Member: r.self.get(), Version: r.version, Cluster: own.Cluster, Generation: own.Generation, Founders: own.Founders,
		Timeline: own.Timeline, Takeover: own.Takeover, FoundingVersion: own.FoundingVersion, MachineVersion: fsm.SupportedVersion,

		MayForm: r.formation.mayForm(own), Expect: r.formation.expect, Proposal: r.formation.proposed(),
		Leader: leader, Applied: r.group.Applied(), Healthy: leader != "" && r.health.ready() == nil,
		Comparison: r.hashes.Result(), DiskLow: r.disk.low.Load(),
	}
	if addresses := r.book.addressesOf(leader); len(addresses) > 0 {
		described.LeaderAddress = addresses[0]
	}
	return described, nil
}

func (r *reporter) status(ctx context.Context) Status {
	own, members, leader := r.folder.Identity(), r.group.Raft.Members(), r.group.Raft.Leader()
	if !members.Has(own.Node) {
		members = append(members, r.self.get())
	}
	status := Status{ClusterID: own.Cluster, Node: own.Name, Term: leader.Term, Generation: own.Generation, Memory: r.budgets.status()}
	if err := r.health.serving(); err != nil {
		status.Problem = err.Error()
	}
	r.group.View(func(machine *fsm.Machine) {
		status.MachineVersion, status.Held = machine.Version(), machine.TimersPaused()
	})
	var furthest uint64
	healthyVoters := 0
	for i, answer := range r.calls.DescribeEach(ctx, r.env.SilenceLimit(), members) {
		listed, told := members[i], answer.Result
		leads := listed.ID == leader.ID && told.Leader == leader.ID
		if leads {
			status.Leader = listed.Name
		}
		if listed.Voter && told.Healthy {
			healthyVoters++
		}
		furthest = max(furthest, told.Applied)
		status.Unfinalized = status.Unfinalized || r.upgrader.awaitsFinalize(told.MachineVersion)
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: listed.Name, ID: listed.ID, Role: roleOf(listed, leads), Region: listed.Region,
			SupportedMachineVersion: told.MachineVersion,

			Address: cmp.Or(told.Member.Address, listed.Address), Version: told.Version, Voter: listed.Voter,
			Reachable: answer.Err == nil, Healthy: told.Healthy, AppliedIndex: told.Applied,
			DiskLow: told.DiskLow, Comparison: told.Comparison,
		})
	}
	for i, node := range status.Nodes {
		if node.Reachable {
			status.Nodes[i].Lag = furthest - node.AppliedIndex
		}
	}
	slices.SortStableFunc(status.Nodes, func(a, b NodeStatus) int { return cmp.Compare(a.Name, b.Name) })
	status.FailureTolerance = max(0, healthyVoters-members.Quorum())
	return status
}

// role is this node's, from local knowledge alone.
func (r *reporter) role() string { return roleOf(r.self.get(), r.group.Raft.Leads()) }

func roleOf(node member.Member, leads bool) string {
	switch {
	case leads:
		return RoleLeader
	case node.Replica:
		return RoleReplica
	}
	return RoleFollower
}
