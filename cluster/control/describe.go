package control

import (
	"context"
	"time"

	"raftbus/cluster/datadir"
	"raftbus/cluster/member"
	"raftbus/cluster/wait"
)

// Describe asks a node who and how it is. Nearly every part of a node makes this call, so it is declared here.
var Describe = Call[Nothing, Description]{Name: "describe", Callers: Anyone}

// Description is a node's account of itself.
type Description struct {
	Member     member.Member    `json:"member"`
	Version    string           `json:"version"`
	Cluster    string           `json:"cluster"`
	Generation uint64           `json:"generation"`
	Timeline   datadir.Timeline `json:"history,omitzero"`
	datadir.Takeover
	Founders member.List `json:"founders,omitempty"`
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

// Comparison is what a node last found when it compared its state with its peers'.
type Comparison struct {
	// StateHash is the hash of the node's state as of the entry StateIndex. Both are empty until a first comparison.
	StateIndex uint64 `json:"stateIndex"`
	StateHash  string `json:"stateHash"`
	// StateMismatch names the nodes that differed from this one. It stays until a later comparison finds all members equal.
	StateMismatch string `json:"stateMismatch,omitempty"`
}

// DescribeEach asks several members at once. One that does not answer has an empty description, and so is not Healthy.
func (c *Client) DescribeEach(ctx context.Context, timeout time.Duration, members member.List) []wait.Outcome[Description] {
	return Describe.AskEach(ctx, c, timeout, members, Nothing{})
}
