// Package cluster is one node of a cluster. A Node has the port, the gossip, the identity and the data
// folder. It forms or joins a cluster, keeps its own membership right, watches its disk and memory,
// and hosts the Raft group that replicates the state machine.
//
// A caller submits commands to the node's Stream, and reads with View. Package group says what those
// promise. Node itself only makes its parts, starts and stops them, and passes each request to one of them.
//
// A node that cannot go on safely stops taking part, closes Failed and reports why in Err.
// Damage to its files is a *durable.DamageError, whether found by Open or later. A Repairer takes it from there.
//
// DESIGN.md has the map of the packages, the meaning of their words, and the order of their locks.
package cluster
