package faults

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"raftbus/test/harness"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the seed of the first run; each further run takes the next")
	onlyFlag   = flag.String("only", "", "inject only the faults of these comma-separated names or kinds")
	faultsFlag = flag.Int("faults", 0, "how many faults to inject, instead of the test's own number")

	logStores = []string{"bolt", "wal"}
)

func program(t *testing.T) string { return harness.Variant(t, "raftbus-faults", "-tags=faults") }

// chosen gives the names of -only, or else the usual ones.
func chosen(usual ...string) []string {
	if *onlyFlag != "" {
		return strings.Split(*onlyFlag, ",")
	}
	return usual
}

func (r result) String() string {
	var text strings.Builder
	total := 0
	for _, name := range slices.Sorted(maps.Keys(r.injected)) {
		fmt.Fprintf(&text, "\n%6d  %s", r.injected[name], name)
		total += r.injected[name]
	}
	return fmt.Sprintf("%d faults, %d acknowledged messages, %d deliveries, %d self-repairs%s", total, r.messages, r.deliveries, r.repairs, &text)
}

func expectClean(t *testing.T, p plan) result {
	outcome := execute(t, p)
	for _, violation := range outcome.violations {
		t.Error(violation)
	}
	return outcome
}

func TestShortRun(t *testing.T) {
	for i, names := range [][]string{
		{"kill-leader", "power-cut-all", "isolate-and-kill", "flip-bits", "disk-full", "crash-in-snapshot", "clock-far-ahead", "cut-clients"},
		{"kill-two", "crash-then-power-cut", "one-way", "delete", "sync-error", "crash-in-append", "deposed-leader-returns", "wipe", "power-cut-before-leader-syncs"},
	} {
		t.Run(logStores[i], func(t *testing.T) {
			t.Parallel()
			seed, count := *seedFlag+uint64(i), cmp.Or(*faultsFlag, len(names))
			t.Log(expectClean(t, plan{
				program: program(t), logStore: logStores[i], seed: seed, schedule: deal(seed, count, chosen(names...)...), messages: 2000,
			}))
		})
	}
}
