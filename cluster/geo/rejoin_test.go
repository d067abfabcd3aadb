package geo

import (
	"testing"

	"raftbus/cluster/datadir"
)

func TestALogIsNotContinuedByThatOfItsTwin(t *testing.T) {
	leader := lineage{Timeline: datadir.Timeline{ID: "later", Parent: "one"}, Continues: true}
	for id, want := range map[string]bool{"": true, "one": true, "twin": false} {
		if leader.contains(datadir.Timeline{ID: id}) != want {
			t.Errorf("a log of the timeline %q: want %t", id, want)
		}
	}
}
