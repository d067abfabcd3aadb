package cluster

import (
	"context"
	"errors"
	"strings"
	"testing"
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
	must(t, west.ForcePromotion(t.Context(), "west"))
	must(t, west.Barrier(t.Context()))
	must(t, west.send(queue, bodies))
	west.halt()
	north.start()
	must(t, north.ForcePromotion(t.Context(), "north"))
	if north.Generation() >= west.Generation() {
		t.Fatalf("north is in generation %d, and west in %d", north.Generation(), west.Generation())
	}
	startAll(west)
	waitFor(t, "north to give way", func() bool { return errors.Is(north.Err(), ErrSuperseded) })
	expectContents(queue, bodies, west)
}

func TestAPledgeHoldsWhileANodeThatMayHaveTakenOverIsAway(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west", "west")
	pledged, away := nodes[1], nodes[2]
	for _, n := range nodes[1:] {
		_, err := n.pledge(t.Context(), 2)
		must(t, err)
	}
	away.halt()
	if _, err := pledged.LiftFence(t.Context()); err == nil || !strings.Contains(err.Error(), "n3 does not answer") || pledged.fenced() == nil {
		t.Fatalf("the lift gave %v", err)
	}
	away.start()
	eventually(t, "the fences to be lifted", func() error {
		_, err := pledged.LiftFence(t.Context())
		return errors.Join(err, pledged.Ready(), away.Ready())
	})
}

func TestANodeThatMayBeBehindConfirmsNoPromotion(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3, func(config *Config) { config.Region = "east" })
	leader, followers := roles(nodes)
	must(t, leader.Promote(t.Context(), "east"))
	for _, n := range followers {
		n.halt()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*tick)
	defer cancel()
	if leader.Promote(ctx, "east") == nil {
		t.Error("a node without a quorum said that its region is the primary")
	}
}
