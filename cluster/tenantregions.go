package cluster

import (
	"context"
	"slices"

	"raftbus/cluster/geo"
	"raftbus/cluster/member"
	"raftbus/cluster/wait"
)

// asksForReplica is the role that a new member of the namespace should have, unless it replaces one. It runs on the leader.
//
// That is the node's role in default, as long as the two namespaces have the same primary. In
// the middle of a promotion of either they do not, and the regions of this group decide.
func (t *tenant) asksForReplica(node member.Member, leaderRegion, promoting string) bool {
	if t == nil {
		return node.Replica
	}
	known := t.view.latest()
	isPrimary := func(m member.Member) bool { return !m.Replica }
	switch inDefault := known.Peers.Namesakes(node); {
	case promoting != "":
		return node.Region != promoting
	case known.promoting || !slices.ContainsFunc(known.Peers.InRegion(leaderRegion), isPrimary):
		return node.Region != leaderRegion
	case len(inDefault) == 0:
		return node.Replica
	default:
		return inDefault[0].Replica
	}
}

// passOnMaxLag gives default's maximum lag to each namespace that this node leads and that has never had one. A namespace
// that is created later would otherwise lose messages in a forced promotion that the operator believes to be safe.
func (n *Node) passOnMaxLag(ctx context.Context) {
	for wait.Beat(ctx, wait.Tick) {
		home := n.Default()
		if home == nil || !n.view.latest().current || !home.Members().HasReplicas() {
			continue
		}
		limit := home.regions.MaxLag.Get()
		if limit == geo.NoMaxLag {
			continue
		}
		for _, namespace := range n.Namespaces() {
			if namespace.Leads() && namespace.Ready() == nil && namespace.Members().HasReplicas() && !namespace.regions.MaxLag.WasEverSet() {
				if err := namespace.regions.MaxLag.Set(ctx, limit); err != nil {
					namespace.env.Log.WarnRarely("cannot take over the maximum lag of default", "error", err)
				}
			}
		}
	}
}
