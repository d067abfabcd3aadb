package cluster

import (
	"context"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

// description is a node's account of itself.
type description struct {
	Member     member   `json:"member"`
	Version    string   `json:"version"`
	Cluster    string   `json:"cluster"`
	Generation uint64   `json:"generation"`
	History    history  `json:"history,omitzero"`
	Founders   []member `json:"founders,omitempty"`
	// FoundingVersion is the machine version that Founders started at.
	FoundingVersion uint32 `json:"foundingVersion,omitempty"`
	// MachineVersion is the highest that the node's release supports.
	MachineVersion uint32 `json:"machineVersion"`
	// MayForm, Expect and Proposal matter until the cluster forms. Proposal is the ids that the node would form it with.
	MayForm  bool     `json:"mayForm,omitempty"`
	Expect   int      `json:"expect"`
	Proposal []string `json:"proposal,omitempty"`
	// Leader is an id, and LeaderAddress where to find it.
	Leader        string `json:"leader"`
	LeaderAddress string `json:"leaderAddress"`
	Applied       uint64 `json:"applied"`
	Healthy       bool   `json:"healthy"`

	Comparison
	DiskLow bool `json:"diskLow"`
}

func (c *Cluster) describe() description {
	own, leader := c.folder.identity(), c.leader().id
	described := description{
		Member: c.self(), Version: c.config.Version, Cluster: own.Cluster, Generation: own.Generation, Founders: own.Founders,
		History: own.History, FoundingVersion: own.FoundingVersion, MachineVersion: fsm.SupportedVersion,

		MayForm: own.Cluster == "" && !own.JoinOnly && !c.config.Replica, Expect: c.config.Expect, Proposal: c.standing.proposed(),
		Leader: leader, Applied: c.applied.Load(), Healthy: leader != "" && c.Ready() == nil,
	}
	described.Comparison, described.DiskLow = c.comparison.result(), c.disk.low.Load()
	if addresses := c.addressesOf(leader); len(addresses) > 0 {
		described.LeaderAddress = addresses[0]
	}
	return described
}

func (c *Cluster) describeMember(ctx context.Context, node member) (description, error) {
	if node.ID == c.NodeID() {
		return c.describe(), nil
	}
	return callNode[description](ctx, c, node.ID, callDescribe, nothing{})
}

func (c *Cluster) describeAddress(ctx context.Context, address string) (description, error) {
	conn, err := c.dial(ctx, address, "", peer.Control)
	if err != nil {
		return description{}, err
	}
	return exchange[description](ctx, conn, callDescribe, nothing{})
}
