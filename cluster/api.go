package cluster

import (
	"context"
	"errors"
)

var errNotBuilt = errors.New("the cluster is not built yet")

// Cluster is this node's membership.
type Cluster struct{}

// Open starts the node and returns without waiting for peers or a leader.
func Open(Config) (*Cluster, error) { return nil, errNotBuilt }

// Close stops the node.
func (c *Cluster) Close() error { return errNotBuilt }

// ID is the cluster's id, empty until it has formed.
func (c *Cluster) ID() string { return "" }

// Name is this node's name.
func (c *Cluster) Name() string { return "" }

// Status asks every member, briefly. It needs no quorum.
func (c *Cluster) Status(context.Context) Status { return Status{} }

// Serving is nil while this node can serve clients (/health), or else says why not.
func (c *Cluster) Serving() error { return errNotBuilt }

// Ready is nil while this node is a caught-up member in any role (/health/ready).
func (c *Cluster) Ready() error { return errNotBuilt }

// Live is nil while the node works (/health/live).
func (c *Cluster) Live() error { return errNotBuilt }

// Failed is closed when the node must stop. Err then says why.
func (c *Cluster) Failed() <-chan struct{} { return nil }

// Err is the fatal error, or nil.
func (c *Cluster) Err() error { return nil }

// TransferLeadership moves leadership to the named voter, or with "" to the best one. Any node may be asked.
func (c *Cluster) TransferLeadership(context.Context, string) error { return errNotBuilt }

// StepDown hands leadership over before a shutdown. It does nothing on a follower or a lone node.
func (c *Cluster) StepDown(context.Context) error { return errNotBuilt }
