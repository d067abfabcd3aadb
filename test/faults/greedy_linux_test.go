//go:build long

package faults

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"raftbus/test/greedy"
)

func TestGreedyClient(t *testing.T) {
	t.Log(expectClean(t, greedyPlan(t, *seedFlag, cmp.Or(*faultsFlag, len(greedy.Shapes)), chosen()...)))
}

// greedyPlan has a cluster of its own, since the other faults' nodes are not capped.
func greedyPlan(t *testing.T, seed uint64, count int, names ...string) plan {
	round := greedyFaults(seed, names...)
	if len(round) == 0 {
		t.Fatalf("no shape is called %q", names)
	}
	return plan{program: program(t), logStore: logStores[seed%2], seed: seed, schedule: slices.Repeat(round, count)[:count], messages: 1000, capped: true}
}

// greedyFaults has one fault for each shape, in an order that the seed gives.
func greedyFaults(seed uint64, names ...string) (round []fault) {
	for _, build := range greedy.Shapes {
		name := build(func(int) int { return 1 }).Name
		if len(names) == 0 || slices.Contains(names, name) || slices.Contains(names, "F13") {
			round = append(round, fault{"F13", name, 1, func(r *run) { r.beGreedy(build(r.greedySize)) }})
		}
	}
	rand.New(rand.NewPCG(seed, seed)).Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}

// greedySize is the limit itself half of the time.
func (r *run) greedySize(most int) int { return pick(r, most, 1+r.random.IntN(most)) }

// beGreedy runs a shape beside the usual workload, which is the bystander, and kills the leader during its load and its deletion.
func (r *run) beGreedy(shape greedy.Shape) {
	client, err := greedy.New(shape, r.key, r.addresses())
	r.must(err)
	defer client.Close()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	if err := client.Create(ctx); err != nil {
		r.abort("I11", "%s: %v", shape.Name, err)
	}
	r.killLeaderDuring(shape.Name, func() error { return client.Load(ctx) })
	r.log.Info("loaded", "shape", shape.Name, "tally", client.Tally())
	r.await("I1", shape.Name+" to hold what was accepted, and nothing else", func() error { return client.Verify(ctx) })
	r.awaitMore("the bystanders to go on beside "+shape.Name, &r.load.Completed)
	r.killLeaderDuring(shape.Name, func() error { return client.Delete(ctx) })
}

// killLeaderDuring requires the other nodes to serve meanwhile, and the killed one to load what they have committed.
func (r *run) killLeaderDuring(name string, work func() error) {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	r.hold(0, pick(r, 300*time.Millisecond, 3*time.Second))
	leader := r.leader()
	r.kill(leader)
	r.awaitService(r.except(leader)...)
	r.mend()
	if err := <-ended; err != nil {
		r.abort("I11", "%s: %v", name, err)
	}
	r.mend()
}
