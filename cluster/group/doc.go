// Package group is one Raft group as one node runs it: the replicated state machine, and the way
// from a caller's command to its result. It is given its folder, its Raft and a way to reach its
// peers, and knows nothing of ports, regions or repair.
//
// A caller submits commands to the node's Stream. They travel to the leader in order, share log
// entries with the commands of other nodes, and are applied on every node. A command's result comes
// from the local replica, and only once its entry is on the disks of a majority. Through a change
// of leader the stream resends and the machine skips repeats, so each command applies once and the
// caller sees only a pause. When the outcome cannot be known, the stream ends with ErrUnavailable.
//
// View reads local state, which may be stale. After Barrier it reflects every acknowledged write.
//
// DESIGN.md explains forwarding, and ../DESIGN.md gives the order of the locks.
package group
