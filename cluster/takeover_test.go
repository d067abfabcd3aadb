package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"

	"raftbus/cluster/geo"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

// launchRegions starts one voter in the first region, and a replica in each of the others.
func launchRegions(t *testing.T, regions ...string) []*node {
	nodes := plan(t, len(regions), func(config *Config) { config.Join, config.Expect = config.Join[:1], 1 })
	for i, n := range nodes {
		n.config.Region, n.config.Replica = regions[i], i > 0
	}
	startAll(nodes...)
	for _, n := range nodes {
		must(t, n.Barrier(t.Context()))
	}
	return nodes
}

func TestTwoRegionsForcedApartNeverShareAGeneration(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "north", "west")
	east, north, west := nodes[0], nodes[1], nodes[2]
	queue, bodies := north.createQueue(), numbered("west", 5)
	must(t, west.Barrier(t.Context()))
	east.halt()
	north.halt()
	must(t, west.regions.Takeover.Force(t.Context(), "west"))
	must(t, west.Barrier(t.Context()))
	must(t, west.send(queue, bodies))
	west.halt()
	north.start()
	must(t, north.regions.Takeover.Force(t.Context(), "north"))
	if north.Generation() >= west.Generation() {
		t.Fatalf("north is in generation %d, and west in %d", north.Generation(), west.Generation())
	}
	startAll(west)
	waitFor(t, "north to give way", func() bool { return errors.Is(north.Err(), geo.ErrSuperseded) })
	expectContents(queue, bodies, west)
}

func TestAPromiseStandsWhileANodeThatMayHaveTakenOverIsAway(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west", "west")
	promised, away := nodes[1], nodes[2]
	for _, n := range nodes[1:] {
		_, err := n.regions.Takeover.Promise(t.Context(), 2)
		must(t, err)
	}
	away.halt()
	if _, err := promised.regions.Fence.UnfenceAll(t.Context()); err == nil || !strings.Contains(err.Error(), "n3 does not answer") || promised.regions.Fence.Err() == nil {
		t.Fatalf("the lift gave %v", err)
	}
	away.start()
	eventually(t, "the fences to be lifted", func() error {
		_, err := promised.regions.Fence.UnfenceAll(t.Context())
		return errors.Join(err, promised.Ready(), away.Ready())
	})
}

func TestANodeThatMayBeBehindConfirmsNoPromotion(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3, func(config *Config) { config.Region = "east" })
	leader, followers := roles(nodes)
	must(t, leader.regions.Promotion.Promote(t.Context(), "east"))
	for _, n := range followers {
		n.halt()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*wait.Tick)
	defer cancel()
	if leader.regions.Promotion.Promote(ctx, "east") == nil {
		t.Error("a node without a quorum said that its region is the primary")
	}
}

// expectStrangers checks that two nodes with one generation's number will not talk.
func expectStrangers(a, b *node) {
	a.t.Helper()
	if a.Generation() != b.Generation() {
		a.t.Fatalf("the generations are %d and %d", a.Generation(), b.Generation())
	}
	conn, err := a.port.dial(a.t.Context(), b.Address(), b.NodeID(), peer.Raft)
	if err == nil {
		conn.Close()
	}
	if !errors.Is(err, peer.ErrRefused) || !strings.Contains(err.Error(), "separate recoveries or forced promotions") {
		a.t.Fatalf("a connection for Raft between two timelines gave %v", err)
	}
}

func TestAForgottenPromiseMixesNoTimelines(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west", "west", "west")
	east, first, wiped, third := nodes[0], nodes[1], nodes[2], nodes[3]
	queue, bodies := east.createQueue(), numbered("second", 5)
	third.halt()
	for _, n := range []*node{first, wiped} {
		_, err := n.regions.Takeover.Promise(t.Context(), 2)
		must(t, err)
	}
	east.halt()
	wiped.halt()
	must(t, first.regions.Takeover.TakeOver(t.Context(), 2))
	first.halt()

	wiped.config.DataDir = t.TempDir()
	startAll(east, wiped, third)
	waitFor(t, "the wiped node to replace its namesake", func() bool { return len(wiped.members()) == 4 && len(third.members()) == 4 })
	east.halt()
	must(t, third.regions.Takeover.Force(t.Context(), "west"))
	must(t, third.send(queue, bodies))
	first.start()
	expectStrangers(first, third)
	expectContents(queue, bodies, wiped, third)
	if first.Serving() == nil {
		t.Error("the node that took over first serves from its one disk")
	}
}
