package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector sets the garbage collector's headroom by the load, unless GOGC is set. Go's own
// rule, as much again as is live, fits neither end: a busy node with an empty queue would collect
// dozens of times a second, and a large backlog would take twice its memory.
func paceCollector(ctx context.Context) {
	const (
		interval = time.Second
		// mostHeadroom is what load alone can earn.
		mostHeadroom = 128 << 20
		// busyBytes of allocation in one interval is real traffic.
		busyBytes = 4 << 20
		// quietIntervals of little allocation mean that the load has ended.
		quietIntervals = 5
	)
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	ticks := time.NewTicker(interval)
	defer ticks.Stop()
	var before uint64
	for percent, quiet := 100, quietIntervals; ; {
		select {
		case <-ticks.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64()-before, max(samples[1].Value.Uint64(), 4<<20)
		before += allocated
		// A backlog's records hold no pointers, so collecting a large heap more often costs little.
		headroom := max(min(allocated, mostHeadroom), live/2)
		if wanted := int(headroom * 100 / live); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		if quiet++; allocated >= busyBytes {
			quiet = 0
		} else if quiet == quietIntervals {
			debug.FreeOSMemory()
		}
	}
}
