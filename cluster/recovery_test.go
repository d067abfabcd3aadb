package cluster

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"raftbus/cluster/geo"
	"raftbus/cluster/offline"
)

func (n *node) recoverAlone() {
	n.t.Helper()
	recovery, err := offline.PlanRecovery(n.t.Context(), offline.Copy{Path: n.config.DataDir}, nil)
	must(n.t, err)
	must(n.t, errors.Join(recovery.Commit(), recovery.Close()))
}

func TestOneOfTwoRecoveriesStopsWhenTheyMeet(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	queue := nodes[0].createQueue()
	for _, n := range nodes {
		must(t, n.Barrier(t.Context()))
	}
	for _, n := range nodes {
		n.halt()
	}
	survivors, newcomer := nodes[:2], nodes[2]
	for _, n := range survivors {
		n.recoverAlone()
	}
	for _, n := range survivors {
		startAll(n)
		must(t, n.send(queue, []string{n.Name()}))
		n.halt()
	}
	for _, n := range survivors {
		n.start()
	}
	waitFor(t, "one side to stop", func() bool { return survivors[0].Err() != nil || survivors[1].Err() != nil })
	kept, stopped := survivors[0], survivors[1]
	if kept.Err() != nil {
		kept, stopped = stopped, kept
	}
	if !strings.Contains(stopped.Err().Error(), "Nothing was deleted") {
		t.Fatal(stopped.Err())
	}

	newcomer.config.DataDir = t.TempDir()
	newcomer.start()
	awaitVoters(kept, newcomer)
	expectContents(queue, []string{kept.Name()}, kept, newcomer)
}

func TestRecoveryFromTheLastReplicaMakesItsRegionThePrimary(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west", "west", "west")
	east, survivor, wiped, stale := nodes[0], nodes[1], nodes[2], nodes[3]
	queue, bodies := east.createQueue(), numbered("a", 6)
	must(t, east.regions.MaxLag.Set(t.Context(), 0))
	must(t, east.send(queue, bodies[:3]))
	must(t, survivor.Barrier(t.Context()))
	survivor.halt()
	if _, err := offline.PlanRecovery(t.Context(), offline.Copy{Path: survivor.config.DataDir}, nil); err == nil || !strings.Contains(err.Error(), "needs no recovery") {
		t.Fatalf("with the primary up, the plan gave %v", err)
	}
	must(t, east.send(queue, []string{"missed"}))
	for _, n := range []*node{east, wiped, stale} {
		n.halt()
		n.config.Join = []string{survivor.Address()}
	}
	survivor.recoverAlone()
	startAll(survivor)
	must(t, errors.Join(survivor.Serving(), survivor.send(queue, bodies[3:])))

	// All return with the flags of their former roles: one with its old data, and two with none.
	stale.start()
	waitFor(t, "the old replica to give way", func() bool { return errors.Is(stale.Err(), geo.ErrSuperseded) })
	must(t, errors.Join(stale.Close(), stale.repair(stale.Err())))
	east.config.DataDir, wiped.config.DataDir = t.TempDir(), t.TempDir()
	startAll(east, wiped, stale)
	expectContents(queue, bodies, nodes...)
	eventually(t, "west to have all the votes", func() error {
		if members := survivor.members(); !survivor.regions.Promotion.IsPrimary("west") || len(members) != 4 || len(members.Voters()) != 3 {
			return fmt.Errorf("the members are %+v", members)
		}
		return nil
	})
	eventually(t, "a planned promotion of east", func() error { return survivor.regions.Promotion.Promote(t.Context(), "east") })
	expectContents(queue, bodies, east)
}
