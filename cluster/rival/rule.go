package rival

import (
	"cmp"
	"slices"

	"raftbus/cluster/peer"
)

// isRestored reports a cluster that has had no recovery or forced promotion since a restore made it.
func isRestored(node peer.Identity) bool { return node.Generation > 1 && node.History == "" }

// areRivals reports two nodes that could serve side by side for good, since neither's generation can supersede the other's.
func areRivals(own, other peer.Identity) bool {
	if own.Cluster == "" || other.Cluster == "" {
		return false
	}
	separateTimelines := own.Generation == other.Generation && own.History != other.History && !own.Tentative && !other.Tentative
	return own.Cluster != other.Cluster || separateTimelines
}

// givesWay decides, for two rivals that have met, whether own's side must stop.
// join is own's --join. The other node asks the same with the roles swapped.
func givesWay(own, other peer.Identity, join []string) bool {
	switch {
	case own.Cluster == other.Cluster:
		// Two survivors were recovered. The one that has gained more members is more likely the one in use.
		smaller := cmp.Or(cmp.Compare(own.Members, other.Members), cmp.Compare(own.History, other.History)) < 0
		return smaller && !other.Leaderless
	case slices.Contains(other.Claims, own.Address):
		// Generation 1 was founded by nodes that found their disks empty, so even one node that is left
		// of the earlier cluster may have the only copy. Any later one is an operator's decision to go on
		// without what is left, and stands unless the earlier cluster can serve as well.
		//
		// If each has a member at the other's address, somebody has just swapped a data folder there,
		// and nothing says which cluster came first. That slip on one node must not stop the side that serves.
		cameLater := own.Generation == 1 && !slices.Contains(own.Claims, other.Address)
		return cameLater || !other.Leaderless
	case slices.Contains(own.Claims, other.Address):
		return false
	case !isRestored(own) || other.Leaderless || !slices.Contains(join, other.Address):
		// Clusters may share a secret, and an address may pass from one to the other.
		return false
	case !isRestored(other):
		return true
	case own.Generation != other.Generation:
		// A restore counts on from the generation of its backup.
		return own.Generation > other.Generation
	}
	// One backup was restored twice, and nothing speaks for either side.
	return own.Cluster > other.Cluster
}

// Claims are the addresses at which a node expects its own cluster. A recovery drops the other members,
// so from then on --join counts too. It does not for a restored cluster, which has yet to earn those addresses.
func Claims(own peer.Identity, members, join []string) []string {
	if own.History == "" {
		return members
	}
	return slices.Concat(members, join)
}
