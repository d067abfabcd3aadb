package cluster

import (
	"net/url"
	"testing"
	"time"

	"raftbus/cluster/member"
	"raftbus/fsm"
)

func TestSmallestBudgetOutlastsARestartAndNotALongAbsence(t *testing.T) {
	listed := url.Values{"a": {"300"}, "b": {"100"}, "c": {"200"}, "removed": {"1"}}
	members := member.List{{ID: "a", Name: "n1"}, {ID: "b", Name: "n2"}, {ID: "c", Name: "replica", Replica: true}, {ID: "silent", Name: "n4"}}
	all := []fsm.Lease{{Node: "a"}, {Node: "c"}, {Node: "silent"}, {Node: "b"}}
	withoutB := all[:3]
	var keeper budgetKeeper
	now := time.Now()
	for _, step := range []struct {
		after  time.Duration
		leases []fsm.Lease
		want   string
	}{
		{0, all, "n2"}, {time.Hour, withoutB, "n2"}, {absenceLimit, withoutB, "n2"}, {time.Second, withoutB, "replica"},
		{time.Hour, withoutB, "replica"}, {time.Second, all, "n2"}, {time.Second, withoutB, "n2"},
	} {
		now = now.Add(step.after)
		if least, _ := keeper.leastOf(listed, members, step.leases, now); least.Node != step.want {
			t.Fatalf("at %+v the budget is %+v", step, least)
		}
	}
}
