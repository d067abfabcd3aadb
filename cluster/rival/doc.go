// Package rival keeps two clusters, or two copies of one node, from serving under one name.
//
// Raft cannot see either. Empty disks found a new cluster, a restore makes one, and a copied folder
// has its original's id. All of them hold the cluster secret and get the clients of the same addresses.
// What gives them away is a handshake with the cluster or the node that was there first.
//
// The side that came later stops. It deletes nothing, and marks its folder so that it stays stopped
// when the two are parted again. No clock decides which side that is: a node that finds its own
// address among another cluster's members has taken the place of one of them.
//
// The node must pass every handshake to Watch.Met, call CheckNotCopy before it calls any peer, and
// ask AwaitCalls before it founds a cluster and MayStartRestored before it first starts a restored one.
package rival
