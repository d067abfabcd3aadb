// Package api is raftbus's own JSON API under /$api/, for the client commands and the console.
//
// A request carries a token in Authorization, as for the ATOM API. Success is
// a 2xx status with a JSON body; any other status has an ErrorBody. The parameter path names
// the entity that a request is about. routes.go lists the endpoints for entities and messages.
package api

import (
	"raftbus/cluster"
	"raftbus/cluster/operations"
	"raftbus/fsm/model"
)

// Prefix starts the path of every endpoint.
const Prefix = "/$api/"

// ErrorBody is the answer to a request that failed.
type ErrorBody struct {
	Error string     `json:"error"`
	Code  model.Code `json:"code"`
}

// Status is the answer to GET /$api/status: the cluster as one node sees it.
type Status struct {
	// Namespace is the one that Status is about. It is empty for default.
	Namespace string `json:"namespace,omitempty"`
	cluster.Status
	// UnsafeSettings are those of every node that answered.
	UnsafeSettings []UnsafeSetting `json:"unsafeSettings,omitempty"`
	// Namespaces and the Notices come with the parameter all, for a caller who manages default. A cluster that has only default lists none.
	Namespaces []Namespace `json:"namespaces,omitempty"`
	operations.Notices
	// HalfPromoted is as in GeoStatus, and comes with Namespaces.
	HalfPromoted string `json:"halfPromoted,omitempty"`
}

// UnsafeSetting is something that an operator should correct, and the nodes that report it.
type UnsafeSetting struct {
	Problem string   `json:"problem"`
	Nodes   []string `json:"nodes"`
}

// Authority is the answer to GET /$api/ca, which needs no key.
type Authority struct {
	// Certificate is the cluster's CA certificate in PEM form.
	Certificate string `json:"certificate"`
}
