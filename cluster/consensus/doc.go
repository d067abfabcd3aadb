// Package consensus is hashicorp/raft as the rest of the node sees it.
//
// No other package calls the library. Wherever raftbus declines one of its features or works
// around one of its defects, that happens here, or in the log (logstore) and the transport
// (raftnet) that this package gives it. DESIGN.md lists each case and its reason.
//
// A caller opens a Raft, connects it, and starts it once the node belongs to a cluster. Until
// Start it has no leader and no members, and nothing may be proposed. Every method that waits
// takes a context, and returns when that ends.
package consensus
