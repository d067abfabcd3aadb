package compare

import (
	"strconv"
	"testing"

	"raftbus/test/harness"
)

var archiveFeatures = []feature{
	{"`bench` N of 1 KiB, archive off", 50_000, archivedBench("none")},
	{"`bench` N of 1 KiB, archive on", 50_000, archivedBench("1h")},
	{"Replay N from an archive", 3000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		archivedBench("1h")(b, c, size)()
		return command(b, c, size, size, "redrive", "bench/$archive")
	}},
}

// archivedBench sends, receives and completes with so long an archive.
func archivedBench(span string) func(*testing.B, *harness.Cluster, int) func() int {
	return func(b *testing.B, c *harness.Cluster, size int) func() int {
		succeed(b, frontOf(c).Spawn("queue", "update", "bench", "--archive", span))
		return func() int {
			return int(resultOf(b, startBench(c, c.Addrs(), "--address", "bench", "--count", strconv.Itoa(size))).Received)
		}
	}
}
