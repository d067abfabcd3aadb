// Package cluster replicates the state machine across nodes, and keeps this node a member.
//
// A caller submits commands to the node's Stream. They travel to the leader in order, share log
// entries with the commands of other nodes, and are applied on every node. A command's result comes
// from the local replica, and only once its entry is on the disks of a majority. Through a change
// of leader the stream resends and the machine skips repeats, so each command applies once and the
// caller sees only a pause. When the outcome cannot be known, the stream ends with ErrUnavailable.
//
// View reads local state, which may be stale. After Barrier it reflects every acknowledged write.
//
// A node that cannot go on safely stops taking part, closes Failed and reports why in Err.
// Damage to its files is a *snapshots.DamageError, whether found by Open or later. A Repairer takes it from there.
package cluster
