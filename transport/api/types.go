// Package api is raftbus's own JSON API under /$api/, for the client commands and the console.
//
// A request carries a shared access signature in Authorization, as for the ATOM API. Success is
// a 2xx status with a JSON body; any other status has an ErrorBody.
package api

// Prefix starts the path of every endpoint.
const Prefix = "/$api/"

// ErrorBody is the answer to a request that failed.
type ErrorBody struct {
	Error string `json:"error"`
}

// Status is the answer to GET /$api/status: the cluster as one node sees it.
type Status struct {
	ClusterID string `json:"clusterId"`
	// Node is the name of the node that answered.
	Node string `json:"node"`
	// Leader is empty while that node knows of none.
	Leader string       `json:"leader"`
	Nodes  []NodeStatus `json:"nodes"`
}

// NodeStatus describes one member of the cluster.
type NodeStatus struct {
	Name string `json:"name"`
	// Role is "leader", "follower" or "replica".
	Role   string `json:"role"`
	Region string `json:"region"`
	// Healthy means in contact and caught up.
	Healthy      bool   `json:"healthy"`
	AppliedIndex uint64 `json:"appliedIndex"`
	// Address is where other nodes reach this one.
	Address string `json:"address"`
}

// Authority is the answer to GET /$api/ca, which needs no key.
type Authority struct {
	// Certificate is the cluster's CA certificate in PEM form.
	Certificate string `json:"certificate"`
}
