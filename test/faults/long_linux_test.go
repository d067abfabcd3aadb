//go:build long

package faults

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"raftbus/test/faults/history"
	"raftbus/test/harness"
)

// pieceFaults bounds one cluster's life, and so the size of its history.
const pieceFaults = 42

var (
	messagesFlag = flag.Int("messages", 5_000_000, "the least number of acknowledged messages in the long run")
	clustersFlag = flag.Int("clusters", 6, "how many clusters the long run has at once")
	rateFlag     = flag.Int("rate", 1800, "the most messages sent to each cluster in a second")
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
	for name, count := range piece.injected {
		sum.injected[name] += count
		sum.faults += count
	}
}

// A piece follows from its seed alone, so one that fails is repeated with -seed N -faults 42 -messages 0.
func longPiece(t *testing.T, seed uint64, faults, messages int) plan {
	return plan{
		program: program(t), logStore: logStores[seed%2], seed: seed, schedule: deal(seed, faults, chosen()...),
		messages: messages, rate: *rateFlag, endsCut: seed%4 < 2,
	}
}

func TestLongRun(t *testing.T) {
	faults := cmp.Or(*faultsFlag, 1000)
	program(t)
	sum, seed, started := &tally{result: result{injected: map[string]int{}}}, *seedFlag, time.Now()
	slots := make(chan struct{}, *clustersFlag)
	var running sync.WaitGroup
	launch := func(name string, p plan) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { sum.add(expectClean(t, p)) })
		})
	}
	if *faultsFlag == 0 {
		// F12: no fault, and far more bytes than the nodes may keep around the pinned message.
		for _, store := range logStores {
			launch("no-fault-"+store, plan{program: program(t), logStore: store, seed: seed, messages: 50_000, rate: *rateFlag, bodyBytes: 4096})
		}
	}
	// Faults that missed are made up for by another round.
	for missing, messages := faults, *messagesFlag; missing > 0 && !t.Failed(); missing, messages = faults-sum.faults, *messagesFlag-sum.messages {
		for left := missing; left > 0; left, seed = left-pieceFaults, seed+1 {
			count := min(left, pieceFaults)
			launch(fmt.Sprint("seed-", seed), longPiece(t, seed, count, (messages*count+missing-1)/missing))
		}
		running.Wait()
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
					program: broken, logStore: "bolt", seed: *seedFlag + attempt, rate: 500,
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
