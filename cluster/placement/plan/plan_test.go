package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// checkSpread wants no zone of a pool with two copies more than another that has a free node. Without zones, it wants loads within one.
func (w *world) checkSpread() {
	w.t.Helper()
	loads := w.loads()
	for _, a := range w.Nodes {
		for _, b := range where(w.Nodes, func(n Node) bool { return n.pool() == a.pool() }) {
			if a.Zone == b.Zone && loads[a.Name].copies > loads[b.Name].copies+1 {
				w.t.Fatalf("%s and %s are alike, and have the loads %v", a.Name, b.Name, loads)
			}
			for _, s := range w.Namespaces {
				inZone := func(zone string) int {
					return len(where(w.inPool(a.pool(), s.Nodes), func(n Node) bool { return n.Zone == zone }))
				}
				if !s.Lists(b.Name) && inZone(a.Zone) > inZone(b.Zone)+1 {
					w.t.Fatalf("%+v crowds the zone %s, while %+v is free", s, a.Zone, b)
				}
			}
		}
	}
}

func TestNewNamespacesAreSpreadOverZonesAndNodes(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.checkWhole()
		w.checkSpread()
	})
}

func TestRebalanceEvensOutNewNodesAndThenHasNothingToDo(t *testing.T) {
	eachWorld(t, func(w *world) {
		for range 1 + w.random.IntN(4) {
			like := w.Nodes[w.random.IntN(len(w.Nodes))]
			if like.Zone != "" {
				like.Zone = zoneOf(w.random.IntN(4), 4)
			}
			w.addNode(like)
		}
		w.settle()
		before := fmt.Sprint(w.Namespaces)
		if w.Rebalance(true); fmt.Sprint(w.Namespaces) != before {
			w.t.Fatal("a dry run changed something")
		}
		w.drive(func() Progress { return w.Rebalance(false) })
		w.checkWhole()
		w.checkSpread()
	})
}

func TestEveryNamespaceBecomesWholeAgainWhateverHappensMeanwhile(t *testing.T) {
	eachWorld(t, func(w *world) {
		for range 80 {
			node, s := w.Nodes[w.random.IntN(len(w.Nodes))], &w.Namespaces[w.random.IntN(len(w.Namespaces))]
			switch w.random.IntN(12) {
			case 0, 1:
				w.set(node.Name, Presence(w.random.IntN(4)))
			case 2, 3:
				w.set(node.Name, Up)
			case 4:
				w.Rebalance(false)
			case 5:
				s.Replicas = 1 + w.random.IntN(4)
			case 6:
				// The directory goes back to a time when the namespace was somewhere else.
				s.Nodes, s.Leaving = with([]string{"n1"}, node.Name), nil
			}
			stuck := where(w.Namespaces, func(s Namespace) bool { return s.Leader == "" })
			w.step()
			for _, before := range stuck {
				if after := w.namespace(before.Name); fmt.Sprint(before) != fmt.Sprint(*after) {
					w.t.Fatalf("a namespace without a quorum went from %+v to %+v", before, after)
				}
			}
		}
		for _, node := range w.Nodes {
			w.set(node.Name, Up)
		}
		w.settle()
		w.checkWhole()
	})
}

func TestVacateEmptiesANodeOrRefusesBeforeItMovesAnything(t *testing.T) {
	eachWorld(t, func(w *world) {
		at := w.random.IntN(len(w.Nodes))
		w.Nodes[at].Unfit = "is being removed"
		node, before := w.Nodes[at], fmt.Sprint(w.Namespaces)
		voters := len(where(w.Nodes, func(n Node) bool { return !n.Replica }))
		trapped := !node.Replica && slices.ContainsFunc(w.Namespaces, func(s Namespace) bool { return s.Replicas >= voters })
		if _, err := w.Vacate(node.Name, false); (err != nil) != trapped {
			w.t.Fatalf("trapped is %v, and the error %v", trapped, err)
		} else if trapped {
			if !strings.Contains(err.Error(), "nowhere to go") || fmt.Sprint(w.Namespaces) != before {
				w.t.Fatalf("after %v: %+v", err, w.Namespaces)
			}
			return
		}
		w.drive(func() Progress {
			progress, err := w.Vacate(node.Name, false)
			if err != nil {
				w.t.Fatal(err)
			}
			return progress
		})
		w.Nodes = slices.Delete(w.Nodes, at, at+1)
		w.checkWhole()
	})
}

func TestCopiesAreRebuiltOnlyOnceTheirNodeIsLost(t *testing.T) {
	w := newWorld(t, 5, 10)
	w.set("n1", Away)
	if w.step() {
		t.Fatal("a copy moved off a node that may come back")
	}
	w.set("n1", Lost)
	w.settle()
	w.checkWhole()
	if held := w.loads()["n1"]; held.copies > 0 {
		t.Fatalf("the lost node still has %v", held)
	}
}

func TestAMoveWhoseTargetDiesGoesElsewhereOrBack(t *testing.T) {
	for nodes, want := range map[int][]string{4: {"n1", "n2", "n3"}, 5: {"n2", "n3", "n5"}} {
		w := newWorld(t, nodes, 1)
		s := &w.Namespaces[0]
		if err := w.Assign(s, []string{"n2", "n3", "n4"}); err != nil {
			t.Fatal(err)
		}
		w.step()
		w.set("n4", Away)
		w.settle()
		if !s.Settled() || !slices.Equal(s.Nodes, want) {
			t.Errorf("with %d nodes it ended as %+v", nodes, s)
		}
	}
}

func TestADeadNodeMayBeRemovedWithNoReplacementButNotFromAGroupWithoutAQuorum(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.set("n2", Silent)
	w.set("n3", Silent)
	if _, err := w.Vacate("n3", false); err == nil || !strings.Contains(err.Error(), "has no leader") {
		t.Fatalf("without a quorum: %v", err)
	}
	w.set("n2", Up)
	if _, err := w.Vacate("n3", false); err != nil {
		t.Fatal(err)
	}
	w.settle()
	if s := w.Namespaces[0]; !s.Settled() || len(s.Nodes) != 2 {
		t.Fatalf("it ended as %+v", s)
	}
}

func TestVotersInSeveralRegionsGetOneCopyInEachAndKeepItThere(t *testing.T) {
	w := newWorld(t, 0, 0)
	for _, region := range []string{"a", "a", "b", "b", "c"} {
		w.addNode(Node{Region: region})
	}
	w.create(3)
	w.settle()
	w.set("n5", Lost)
	w.settle()
	if got := w.Namespaces[0].Nodes; !slices.Equal(got, []string{"n1", "n3", "n5"}) {
		t.Fatalf("it is on %v", got)
	}
}

func TestAssignRefusesWhatCannotBeMeant(t *testing.T) {
	w := newWorld(t, 4, 1)
	w.addNode(Node{Region: "west", Replica: true})
	w.set("n4", Silent)
	for names, want := range map[string]string{
		"n1 n9": "no node is named", "n1 n1": "named twice", "n1 n4": "does not answer", "": "at least one",
		"n1 n2 n5": "same number", "n5": "as many copies as the primary",
	} {
		if err := w.Assign(&w.Namespaces[0], strings.Fields(names)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", names, err)
		}
	}
}

func TestLeadersSpreadButNotAgainstAnOperatorOrToAnUnfitNode(t *testing.T) {
	w := newWorld(t, 3, 9)
	for i := range w.Namespaces {
		w.Namespaces[i].Leader = "n1"
	}
	w.Namespaces[0].LeaderStays, w.Nodes[2].Unfit = true, "is stopping"
	spread := func(want map[string]int) {
		t.Helper()
		for move, found := w.NextTransfer(); found; move, found = w.NextTransfer() {
			w.namespace(move.Namespace).Leader = move.To
		}
		got := w.leaders()
		delete(got, "")
		if !maps.Equal(got, want) || w.Namespaces[0].Leader != "n1" {
			t.Fatalf("the leaders are %v, and that of s1 is %s", got, w.Namespaces[0].Leader)
		}
	}
	spread(map[string]int{"n1": 5, "n2": 4})
	w.Nodes[2].Unfit = ""
	spread(map[string]int{"n1": 3, "n2": 3, "n3": 3})
}
