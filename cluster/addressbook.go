package cluster

import (
	"slices"
	"sync"
	"sync/atomic"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/member"
	"raftbus/cluster/peer"
)

// addressBook knows where the other nodes are.
type addressBook struct {
	folder *datadir.Folder
	raft   *consensus.Raft
	// given returns the addresses of Config.seeds.
	given func() []string

	// learned maps a node's id to the address that it gave in its latest handshake. The membership
	// has addresses too, but cannot change without a quorum.
	learned sync.Map
	// caller is the address of the last node of a formed cluster to meet this one before it had any.
	caller atomic.Pointer[string]
}

// seeds are the addresses of other nodes that are known without gossip.
func (b *addressBook) seeds() []string {
	members := b.raft.Members()
	addresses := slices.Concat(b.given(), members.Without(b.raft.ID).Addresses())
	if earlier := b.folder.Identity().Rejoin; earlier != nil && len(members) == 0 {
		addresses = append(addresses, earlier.Seeds...)
	}
	if caller := b.caller.Load(); caller != nil && len(members) == 0 {
		addresses = append(addresses, *caller)
	}
	return member.Distinct(addresses)
}

// noteMeeting learns what it can from a handshake.
func (b *addressBook) noteMeeting(other peer.Identity) {
	own := b.folder.Identity()
	if own.Cluster != "" && other.Cluster != "" && other.Cluster != own.Cluster || other.Node == own.Node {
		return
	}
	b.learned.Store(other.Node, other.Address)
	if own.Cluster == "" && other.Cluster != "" && other.Address != "" {
		b.caller.Store(&other.Address)
	}
}

// suggestAddress takes hearsay about a node, which counts until the node itself is met.
func (b *addressBook) suggestAddress(id, address string) { b.learned.LoadOrStore(id, address) }

// addressesOf lists where a node may be, the likeliest first.
func (b *addressBook) addressesOf(id string) []string {
	var addresses []string
	if learned, known := b.learned.Load(id); known {
		addresses = append(addresses, learned.(string))
	}
	if listed, isMember := b.raft.Members().Find(id); isMember {
		addresses = append(addresses, listed.Address)
	}
	return slices.Compact(addresses)
}
