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

// givesWay decides, for two rivals that have met, whether own's side must stop. The package comment explains the rules.
// join is own's --join, and young says that own's cluster was founded lately. The other node asks the same with the roles swapped.
func givesWay(own, other peer.Identity, join []string, young bool) bool {
	claimed, claims := slices.Contains(other.Claims, own.Address), slices.Contains(own.Claims, other.Address)
	switch {
	case own.Cluster == other.Cluster:
		// Two survivors were recovered. The one that has gained more members is more likely the one in use.
		smaller := cmp.Or(cmp.Compare(own.Members, other.Members), cmp.Compare(own.History, other.History)) < 0
		return smaller && !other.Leaderless
	case (claimed || claims) && own.Unused != other.Unused:
		return own.Unused
	case claimed:
		// A later generation is an operator's decision to go on without what is left. And if each has a member
		// at the other's address, somebody has swapped a data folder there: no region was rebuilt.
		rebuilt := own.Generation == 1 && young && other.Replica && !claims
		return !other.Leaderless || rebuilt
	case claims:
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
