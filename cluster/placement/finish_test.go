package placement

import (
	"testing"

	"raftbus/cluster"
	"raftbus/cluster/datadir"
	"raftbus/cluster/directory"
	"raftbus/cluster/member"
)

func TestARestoredNamespaceWaitsForASecondDisk(t *testing.T) {
	record := directory.Record{ID: "id", State: directory.Restoring, Replicas: 3, Nodes: []string{"n1", "n2", "n3"}}
	for name, test := range map[string]struct {
		up, voters int
		want       bool
	}{
		"the others are still copying": {3, 1, false},
		"a majority votes":             {3, 2, true},
		"the others are down":          {1, 1, true},
	} {
		s := survey{answers: map[string]facts{}}
		var members member.List
		for i, node := range record.Nodes {
			members = append(members, member.Member{ID: node, Name: node, Voter: i < test.voters})
		}
		for i, node := range record.Nodes[:test.up] {
			report := cluster.CopyReport{Member: node, Leader: "n1", Members: members, Healthy: i < test.voters}
			s.answers[node] = facts{Report: cluster.Report{Copies: map[string]cluster.CopyReport{record.ID: report}}}
		}
		if got := s.hasSpread(record, s.group(record.ID)); got != test.want {
			t.Errorf("when %s, it may serve: %t", name, got)
		}
	}
}

func TestTheNameOfALostNamespaceIsNotFree(t *testing.T) {
	folders := []datadir.Copy{{Name: "billing", ID: "lost"}, {Name: "mail", ID: "deleted"}}
	s := survey{answers: map[string]facts{"n1": {Report: cluster.Report{Unlisted: folders}}}}
	for name, free := range map[string]bool{"billing": false, "mail": true, "stock": true} {
		err := s.checkNotLost(new(directory.Directory), name, func(id string) bool { return id == "deleted" })
		if (err == nil) != free {
			t.Errorf("creating %s: %v", name, err)
		}
	}
}
