package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"raftbus/cluster/memory"
)

// heapSample is the Go runtime's account of its memory.
type heapSample struct {
	// allocated counts all allocation since the start, and live what the last collection left.
	allocated, live int64
	// overhead is memory that no collection frees: stacks and the runtime's own tables.
	overhead int64
	// mapped is all that the runtime has from the system, and held the part that it has not given back.
	mapped, held int64
}

func sampleHeap() heapSample {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"}, {Name: "/memory/classes/metadata/mspan/inuse:bytes"}, {Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	heap := heapSample{allocated: int64(samples[0].Value.Uint64()), live: max(int64(samples[1].Value.Uint64()), 4<<20)}
	heap.mapped = int64(samples[2].Value.Uint64())
	heap.held = heap.mapped - int64(samples[3].Value.Uint64())
	for _, sample := range samples[4:] {
		heap.overhead += int64(sample.Value.Uint64())
	}
	return heap
}

// softLimit is where the collector should keep the process. A node that already holds more than
// its share would otherwise collect without end, and be too slow for anyone to empty it.
func (h heapSample) softLimit(limit memory.Limit) int64 {
	// Whole steps keep the result from changing with every page.
	const step = 4 << 20
	return max(limit.LeftForGo(h.mapped, h.held)/step*step, h.overhead+h.live+max(h.live/8, 16<<20))
}

// percent is the collector's headroom after so many bytes were allocated in the last interval.
// Go's own rule, as much again as is live, fits neither end: a busy node with an empty queue would
// collect dozens of times a second, and a large backlog would take twice its memory.
func (h heapSample) percent(allocated int64) int {
	// mostHeadroom is what load alone can earn.
	const mostHeadroom = 128 << 20
	// A backlog's records hold no pointers, so collecting a large heap more often costs little.
	return int(max(min(allocated, mostHeadroom), h.live/2) * 100 / h.live)
}

// paceCollector keeps the garbage collector within the node's memory limit, unless GOMEMLIMIT is
// set, and sets its headroom by the load, unless GOGC is set. It changes the whole process.
func paceCollector(ctx context.Context, limit memory.Limit) {
	const (
		interval = time.Second
		// busyBytes of allocation in one interval is real traffic.
		busyBytes = 4 << 20
		// quietIntervals of little allocation mean that the load has ended.
		quietIntervals = 5
	)
	setsLimit, setsPercent := os.Getenv("GOMEMLIMIT") == "", os.Getenv("GOGC") == ""
	softLimit := sampleHeap().softLimit(limit)
	if setsLimit {
		debug.SetMemoryLimit(softLimit)
	}
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	var before int64
	percent, quiet := 100, quietIntervals
	for {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return
		}
		heap := sampleHeap()
		allocated := heap.allocated - before
		before = heap.allocated
		// Each setter stops the world for a moment, so neither is called without a change.
		if wanted := heap.softLimit(limit); setsLimit && wanted != softLimit {
			softLimit = wanted
			debug.SetMemoryLimit(softLimit)
		}
		if !setsPercent {
			continue
		}
		if wanted := heap.percent(allocated); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		quiet++
		if allocated >= busyBytes {
			quiet = 0
		} else if quiet == quietIntervals {
			debug.FreeOSMemory()
		}
	}
}
