//go:build long

package faults

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"raftbus/test/faults/history"
	"raftbus/test/greedy"
	"raftbus/test/harness"
)

// pieceFaults bounds one cluster's life, and so the size of its history.
const pieceFaults = 42

var (
	messagesFlag = flag.Int("messages", 5_000_000, "the least number of acknowledged messages in the long run")
	clustersFlag = flag.Int("clusters", 6, "how many clusters the long run has at once")
)

// tally adds up the pieces of a long run.
type tally struct {
	mutex sync.Mutex
	result
	pieces, faults int
}

func (sum *tally) add(piece result) {
	sum.mutex.Lock()
	defer sum.mutex.Unlock()
	sum.pieces, sum.messages, sum.deliveries = sum.pieces+1, sum.messages+piece.messages, sum.deliveries+piece.deliveries
	sum.repairs += piece.repairs
	for name, count := range piece.injected {
		sum.injected[name] += count
		sum.faults += count
	}
}

func TestLongRun(t *testing.T) {
	faults := cmp.Or(*faultsFlag, 1000)
	// Every packet and file operation waits for this process, which must get its share of a busy machine.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.NumCPU(), *clustersFlag)))
	binary := program(t)
	sum, seed, started := &tally{result: result{injected: map[string]int{}}}, *seedFlag, time.Now()
	slots := make(chan struct{}, *clustersFlag)
	var running sync.WaitGroup
	launch := func(name string, p plan) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) {
				piece := expectClean(t, p)
				sum.add(piece)
				headline, _, _ := strings.Cut(piece.String(), "\n")
				t.Log(headline)
			})
		})
	}
	if *messagesFlag > 0 {
		// F12: no fault, and far more bytes than the nodes may keep around the pinned message.
		for _, store := range logStores {
			launch("no-fault-"+store, plan{program: binary, logStore: store, seed: seed, messages: 50_000, bodyBytes: 4096})
		}
	}
	if *faultsFlag == 0 && *onlyFlag == "" {
		for piece := range uint64(2) {
			launch(fmt.Sprint("regions-", seed+piece), regionPlan(t, seed+piece, 4*len(regionFaults)))
			launch(fmt.Sprint("namespaces-", seed+piece), tenantPlan(t, seed+piece, 28))
		}
		launch(fmt.Sprint("promoted-namespaces-", seed), promotedTenantsPlan(t, seed, 9))
		launch(fmt.Sprint("greedy-", seed), greedyPlan(t, seed, len(greedy.Shapes)))
	}
	// Some faults miss. A large run plans for that, and further rounds make up for the rest.
	for missing, messages := faults+faults/100*5, *messagesFlag; missing > 0 && !t.Failed(); missing, messages = faults-sum.faults, *messagesFlag-sum.messages {
		before := sum.faults
		for left := missing; left > 0; left, seed = left-pieceFaults, seed+1 {
			count := min(left, pieceFaults)
			// A piece's faults follow from its seed alone, so -seed N -faults 42 repeats them.
			launch(fmt.Sprint("seed-", seed), plan{
				program: binary, logStore: logStores[seed%2], seed: seed, schedule: deal(seed, count, chosen()...),
				messages: (messages*count + missing - 1) / missing, endsCut: seed%4 < 2,
			})
		}
		if running.Wait(); sum.faults == before && missing > 10 {
			t.Fatalf("none of %d faults took effect", missing)
		}
	}
	t.Logf("%d clusters in %s: %s", sum.pieces, time.Since(started).Round(time.Second), sum.result)
}

func TestPlantedBugs(t *testing.T) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			broken := harness.Variant(t, "raftbus-"+p.name, "-tags=faults", "-overlay="+p.overlay(t))
			// Whether a fault meets a request in flight is down to timing.
			for attempt := range uint64(3) {
				violations := execute(t, plan{
					program: broken, logStore: cmp.Or(p.logStore, "wal"), seed: *seedFlag + attempt,
					schedule: slices.Repeat([]fault{{name: p.name, inject: p.expose}}, 3),
				}).violations
				t.Logf("the checker reports %q", violations)
				if slices.ContainsFunc(violations, func(v history.Violation) bool { return v.Invariant == p.invariant }) {
					return
				}
			}
			t.Errorf("the checker found no violation of %s", p.invariant)
		})
	}
}
