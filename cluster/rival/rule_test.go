package rival

import (
	"testing"

	"raftbus/cluster/peer"
)

func TestWhichClusterGivesWay(t *testing.T) {
	type side struct {
		generation                       uint64
		history                          string
		leaderless, unused, replica, old bool
		members, join                    []string
	}
	identity := func(name string, s side) peer.Identity {
		node := peer.Identity{Cluster: name, Address: name, Generation: s.generation, History: s.history, Leaderless: s.leaderless, Unused: s.unused, Replica: s.replica}
		node.Claims = Claims(node, append(s.members, name), s.join)
		return node
	}
	a, b := []string{"a"}, []string{"b"}
	for name, test := range map[string]struct {
		a, b  side
		stops string
	}{
		"a rebuilt region meets a replica":        {side{generation: 1, leaderless: true, replica: true, members: b}, side{generation: 1}, "b"},
		"a replica left over from long ago":       {side{generation: 1, leaderless: true, replica: true, members: b}, side{generation: 1, old: true}, ""},
		"a leftover at no member's address":       {side{generation: 1, leaderless: true, members: b}, side{generation: 1}, ""},
		"a remnant meets an unused cluster":       {side{generation: 1, leaderless: true, members: b}, side{generation: 1, unused: true}, "b"},
		"one volume is mounted again":             {side{generation: 1, leaderless: true, members: b}, side{generation: 1, unused: true, members: a}, "b"},
		"the same with new addresses":             {side{generation: 1, leaderless: true}, side{generation: 1, unused: true, members: a}, "b"},
		"an unused cluster elsewhere":             {side{generation: 1}, side{generation: 1, unused: true}, ""},
		"a rebuilt region meets a promoted one":   {side{generation: 2, history: "x", members: b}, side{generation: 1}, "b"},
		"a rebuilt region meets a recovered node": {side{generation: 2, history: "x", join: b}, side{generation: 1}, "b"},
		"a restored member meets its cluster":     {side{generation: 1, members: b, join: b}, side{generation: 2, join: a}, "b"},
		"a restored cluster meets a remnant":      {side{generation: 1, leaderless: true, members: b}, side{generation: 2, join: a}, ""},
		"a restored node on a new address":        {side{generation: 2, join: a}, side{generation: 3, join: a}, "b"},
		"a restored node beside a recovered one":  {side{generation: 2, join: b}, side{generation: 3, history: "x"}, "a"},
		"one backup restored twice":               {side{generation: 2, join: b}, side{generation: 2, join: a}, "b"},
		"a folder of an earlier cluster":          {side{generation: 1, members: b}, side{generation: 1, leaderless: true, members: a}, "b"},
		"a wrong --join between two clusters":     {side{generation: 1, join: b}, side{generation: 1}, ""},
		"an address that changed hands":           {side{generation: 1}, side{generation: 2}, ""},
	} {
		first, second, stops := identity("a", test.a), identity("b", test.b), ""
		if givesWay(first, second, test.a.join, !test.a.old) {
			stops += "a"
		}
		if givesWay(second, first, test.b.join, !test.b.old) {
			stops += "b"
		}
		if stops != test.stops {
			t.Errorf("%s: %q stops, want %q", name, stops, test.stops)
		}
	}
}

func TestTheSmallerRecoveryGivesWayWhateverItsJoin(t *testing.T) {
	all := []string{"n1", "n2", "n3"}
	grown := peer.Identity{Cluster: "c", Generation: 2, History: "a", Address: "n1", Members: 3}
	grown.Claims = Claims(grown, []string{"n1", "n4", "n5"}, nil)
	late := peer.Identity{Cluster: "c", Generation: 2, History: "b", Address: "n2", Members: 1}
	late.Claims = Claims(late, []string{"n2"}, all)
	if givesWay(grown, late, nil, false) || !givesWay(late, grown, all, false) {
		t.Fatal("the lone survivor should stop, and the cluster of three go on")
	}
}
