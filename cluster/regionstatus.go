package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"raftbus/cluster/directory"
	"raftbus/cluster/geo"
	"raftbus/cluster/member"
)

const callRegionStatus NodeCall[string, geo.Status] = "region-status"

// NamespaceRegions is where one namespace stands between the regions.
type NamespaceRegions struct {
	Name string `json:"name"`
	// Generation is the highest that a copy reports, and zero if none answered. The rest is from that generation.
	Generation uint64 `json:"generation"`
	// Voting are the regions that have its votes: the primary alone, apart from in a promotion or with voters in several.
	Voting []string `json:"voting"`
	// Leader is a node's name, or empty if no leader answered.
	Leader string `json:"leader"`
	geo.Summary
}

// RegionsOf puts together what the nodes' reports say of each namespace, default first.
func (n *Node) RegionsOf(reports []NodeAnswer[Report]) (namespaces []NamespaceRegions) {
	for _, record := range n.Served() {
		var best CopyReport
		leader := ""
		for _, answer := range reports {
			report := answer.Value.Copies[record.ID]
			if len(report.Members) == 0 || report.Generation < best.Generation {
				continue
			}
			if report.Generation > best.Generation {
				best, leader = report, ""
			}
			if report.Leader == answer.Node && !report.Regions.Fenced {
				best, leader = report, answer.Node
			}
		}
		namespaces = append(namespaces, NamespaceRegions{
			Name: record.Name, Generation: best.Generation, Voting: best.Members.Voters().Regions(), Leader: leader, Summary: best.Regions,
		})
	}
	return namespaces
}

// HalfPromoted describes a cluster whose namespaces have different primary regions, and is empty for any other.
func HalfPromoted(namespaces []NamespaceRegions) string {
	byPrimary := map[string][]string{}
	var primaries []string
	for _, namespace := range namespaces {
		// With voters in several regions, a small namespace may happen to have all of its own in one.
		if len(namespace.Voting) == 1 && (namespace.HasSecondary || namespace.Name == directory.Default) {
			primary := namespace.Voting[0]
			byPrimary[primary], primaries = append(byPrimary[primary], namespace.Name), append(primaries, primary)
		}
	}
	if len(byPrimary) < 2 {
		return ""
	}
	var parts []string
	for _, region := range member.Distinct(primaries) {
		const named = 5
		names := byPrimary[region]
		if len(names) > named {
			names = append(slices.Clone(names[:named]), fmt.Sprintf("%d more", len(names)-named))
		}
		parts = append(parts, fmt.Sprintf("%s is the primary of %s", region, strings.Join(names, ", ")))
	}
	return strings.Join(parts, "; ")
}

// RegionStatusOf asks a node that has a copy of the namespace, in this node's region if one answers.
func (n *Node) RegionStatusOf(ctx context.Context, record directory.Record) (geo.Status, error) {
	reports := n.Reports(ctx)
	node, err := n.nodeWithCopy(record, reports, &n.config.Region)
	if err != nil {
		node, err = n.nodeWithCopy(record, reports, nil)
	}
	if err != nil {
		return geo.Status{}, err
	}
	return callRegionStatus.Ask(ctx, n, node, record.Name)
}

func (n *Node) regionStatus(ctx context.Context, name string) (geo.Status, error) {
	namespace, err := n.running(name)
	if err != nil {
		return geo.Status{}, err
	}
	return namespace.regions.Reporter.Status(ctx), nil
}
