//go:build overload

package overload

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"text/tabwriter"
	"time"

	"raftbus/fsm"
	"raftbus/test/greedy"
)

// The figures that raftbus holds itself to, on a machine that does nothing else.
const (
	mostPause   = 250 * time.Millisecond
	mostLikeCPU = time.Second
)

// BenchmarkPause measures the bystander's longest pause while each shape is created, loaded and deleted.
func BenchmarkPause(b *testing.B) {
	m := threeNodes
	m.version = fsm.Version2
	// The bystander shares this process with the greedy client, whose copies of a large body hold up a garbage
	// collection here for some 200 ms. That is no pause of the nodes, so this process collects between the shapes.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(4 << 30))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintln(table, "shape\taccepted\trefused\tpause in ms: create\tload\tdelete\tseconds in all\t")
	for _, build := range greedy.Shapes {
		shape := build(greedy.Full)
		b.Run(shape.Name, func(b *testing.B) {
			runtime.GC()
			w := start(b, m)
			var longest time.Duration
			for b.Loop() {
				started := time.Now()
				var client *greedy.Client
				creating := w.beside(func() { client = w.create(shape) })
				loading := w.beside(func() { w.load(client) })
				deleting := w.beside(func() { w.remove(client) })
				longest = max(longest, creating, loading, deleting)
				fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%.1f\t\n", shape.Name, client.Tally().Accepted, client.Tally().Refused,
					creating.Milliseconds(), loading.Milliseconds(), deleting.Milliseconds(), time.Since(started).Seconds())
			}
			b.ReportMetric(float64(longest.Milliseconds()), "longest-pause-ms")
			if longest > mostPause {
				b.Errorf("the bystander waited %s, and may wait %s", longest, mostPause)
			}
		})
	}
}

// BenchmarkLikeFilters measures a lone node's CPU for one batch of 1,000 messages against 2,000 simple LIKE filters.
func BenchmarkLikeFilters(b *testing.B) {
	const series = "raftbus_process_cpu_seconds_total"
	w := start(b, machines{nodes: 1, memory: threeNodes.memory, version: fsm.Version2})
	client := w.create(greedy.LikeFilters(greedy.Full))
	// A scrape reads the process's CPU before it gathers the entities, so the difference includes one scrape.
	before := w.Nodes[0].Metric(series)
	for b.Loop() {
		w.load(client)
	}
	seconds := (w.Nodes[0].Metric(series) - before) / float64(b.N)
	b.ReportMetric(seconds, "cpu-s/batch")
	if tally := client.Tally(); tally.Refused > 0 || seconds > mostLikeCPU.Seconds() {
		b.Errorf("a batch took %.2f s of CPU, and may take %s: %+v", seconds, mostLikeCPU, tally)
	}
}
