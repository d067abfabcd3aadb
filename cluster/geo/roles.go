package geo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"raftbus/cluster/control"
	"raftbus/cluster/member"
)

// isRegional is false for a cluster with one region and no replicas, which never needs this package.
func isRegional(members member.List) bool { return members.HasReplicas() || members.SpansRegions() }

// primaryOf are the members that serve clients, or still have a vote.
func primaryOf(members member.List) member.List {
	return members.Where(func(m member.Member) bool { return !m.Replica || m.Voter })
}

// secondaries are the members that must keep up with a leader in the primary region, by region.
func secondaries(members member.List, primary string) map[string]member.List {
	chosen := members.Where(func(m member.Member) bool { return m.Region != primary && members.InRegion(m.Region).HasReplicas() })
	if len(chosen) == 0 {
		// Halfway through a planned promotion every member votes.
		chosen = members.Where(func(m member.Member) bool { return m.Region != primary })
	}
	if len(chosen) == 0 {
		chosen = members.Where(func(m member.Member) bool { return m.Replica })
	}
	byRegion := map[string]member.List{}
	for _, m := range chosen {
		byRegion[m.Region] = append(byRegion[m.Region], m)
	}
	return byRegion
}

// storedByMajority is the last entry that a majority of a region has stored from this node, as leader of term.
func (s site) storedByMajority(region member.List, term uint64) uint64 {
	stored := make([]uint64, len(region))
	for i, m := range region {
		stored[i] = s.raft.Stored(m.ID, term)
	}
	slices.Sort(stored)
	return stored[len(stored)-region.MajorityByName()]
}

// JoinsAsReplica is the role of a new member. It runs on the leader.
//
// One that replaces a node takes that node's role, since its --replica flag may date from before a
// promotion. One that returns after a recovery takes the role of its region, which the recovery may have changed.
func (r *Regions) JoinsAsReplica(members member.List, node member.Member) bool {
	replaced := func(among member.List) member.List { return among.Namesakes(node).InRegion(node.Region) }
	if earlier := replaced(members); len(earlier) > 0 && members.HasReplicas() {
		return earlier[0].Replica
	}
	if len(replaced(readSetting[member.List](r.site, droppedKey, nil))) > 0 {
		return node.Region != r.site.region
	}
	return node.Replica
}

// CodeWrongRegion marks the error of CheckRegion. Only other flags can cure it, so the node that gets it stops.
const CodeWrongRegion = "wrong-region"

// CheckRegion runs on the leader for a new member, or one whose region has changed. It refuses what is far more
// often a slip than a plan: a voter among replicas, which would make two primaries, and a region that nobody has,
// unless the node says that this is meant. Only the voters' first region and the first secondary need no such word.
func (r *Regions) CheckRegion(members member.List, node member.Member, newRegion bool) error {
	local := members.Without(node.ID).InRegion(node.Region)
	onlyReplicas := len(local) > 0 && len(primaryOf(local)) == 0
	returns := len(readSetting[member.List](r.site, droppedKey, nil).InRegion(node.Region)) > 0
	named := primaryOf(members).Where(func(m member.Member) bool { return m.Region != "" })
	first := !node.Replica && len(named) == 0 || node.Replica && !members.HasReplicas()
	// Nobody can have another spelling of a lone node's region.
	alone := len(members.Without(node.ID)) == 0
	switch {
	case onlyReplicas && !node.Replica && r.site.promoting() != node.Region && node.Region != r.site.region:
		return &control.Error{Code: CodeWrongRegion, Text: fmt.Sprintf("%q is a secondary region, where a node must not vote: add --replica", node.Region)}
	case len(local) > 0 || returns:
		return nil
	case !first && !alone && !newRegion:
		return &control.Error{Code: CodeWrongRegion, Text: fmt.Sprintf("no other node is in a region %q. The regions are %s: correct --region, or add --new-region",
			node.Region, quoteAll(members.Regions()))}
	}
	r.site.env.Log.Warn("audit", "action", "region added", "target", node.Region, "member", node.Name, "regions", members.Regions())
	return nil
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

// CheckFounderRegion refuses a founder that is alone in its region while all the others share one. Such a
// cluster could not outlast the loss of a region any better, so the name is most likely misspelt.
func CheckFounderRegion(others member.List, region string) error {
	if len(others) < 2 || others.SpansRegions() || others[0].Region == region {
		return nil
	}
	return fmt.Errorf("this node is in a region %q, and all the others in %q: correct --region, or add --new-region", region, others[0].Region)
}
