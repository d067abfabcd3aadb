// Package geo replicates a group to other regions, and moves its primary from one region to another.
//
// The replicas of a secondary region are Raft members without a vote, so the group itself carries the
// log to them. This package adds what Raft does not have: the lag and its limit, the fence, and the
// two kinds of promotion. It plugs into the group as its group.Gate, and into the transport as raftnet.Regions.
//
// The node must pass every peer that it meets to Confirmation.Met, and must serve no client
// while Regions.Standby gives a reason. If the node fails with a *Supplanted, the caller closes it,
// calls Rejoin, and opens it again.
//
// DESIGN.md has the invariants, and follows a forced promotion step by step.
package geo
