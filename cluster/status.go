package cluster

import "raftbus/cluster/control"

// Roles of a node in Status.
const (
	RoleLeader   = "leader"
	RoleFollower = "follower"
	RoleReplica  = "replica"
)

// Status is the cluster as one node sees it.
type Status struct {
	// ClusterID is empty until the cluster has formed.
	ClusterID string `json:"clusterId"`
	// Node is the name of the node that answered.
	Node string `json:"node"`
	// Leader is a node's name, or empty while there is none.
	Leader     string `json:"leader"`
	Term       uint64 `json:"term"`
	Generation uint64 `json:"generation"`
	// FailureTolerance is how many more voters may fail before the cluster stops.
	FailureTolerance int `json:"failureTolerance"`
	// Problem says why the answering node cannot serve clients, if it cannot.
	Problem string `json:"problem,omitempty"`
	// MachineVersion is the one in force. It rises only when an upgrade is finalized.
	MachineVersion uint32 `json:"machineVersion"`
	// Unfinalized means that a node runs a release with a later machine version, whose features wait for FinalizeUpgrade.
	Unfinalized bool `json:"unfinalized"`
	// Held means that the cluster was restored, and that expiry, schedules and auto-delete wait for ResumeTimers.
	Held   bool         `json:"held"`
	Memory MemoryStatus `json:"memory"`
	// Nodes are sorted by name.
	Nodes []NodeStatus `json:"nodes"`
}

// NodeStatus is one member of the cluster.
type NodeStatus struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Role    string `json:"role"`
	Region  string `json:"region"`
	Address string `json:"address"`
	Version string `json:"version"`
	// SupportedMachineVersion is the highest that the node's release can run.
	SupportedMachineVersion uint32 `json:"supportedMachineVersion"`
	// Voter is false for a replica, and for a new node until it has caught up.
	Voter bool `json:"voter"`
	// Reachable means that the node answered just now. If not, its version, index and lag are unknown.
	Reachable bool `json:"reachable"`
	// Healthy means in contact with the leader and caught up.
	Healthy      bool   `json:"healthy"`
	AppliedIndex uint64 `json:"appliedIndex"`
	// Lag counts log entries behind the most advanced node.
	Lag uint64 `json:"lag"`
	// DiskLow means nearly full. On a voter, that stops sends on all nodes.
	DiskLow bool `json:"diskLow"`
	control.Comparison
}
