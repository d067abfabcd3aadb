package compare

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"raftbus/test/harness"
)

// feature is timed at its size and at ten times that, each on a new cluster.
type feature struct {
	// name says what the size counts, as N, and what one operation is if that is not a message.
	name string
	size int
	// prepare makes the entities and whatever must be in them. It returns the work to time, which reports its operations.
	prepare func(b *testing.B, c *harness.Cluster, size int) (work func() int)
}

func BenchmarkFeatures(b *testing.B) {
	rows := [][]string{{"Feature", "N", "A second", "Server CPU each, µs", "Client CPU each, µs", "Commits each"}}
	for _, f := range slices.Concat(sdkFeatures, otherSDKFeatures(filepath.Join(harness.Root(b), "test", "sdk")), httpFeatures, commandFeatures, archiveFeatures) {
		var results [][]string
		for _, size := range []int{f.size, 10 * f.size} {
			b.Run(fmt.Sprintf("%s/%d", f.name, size), func(b *testing.B) { results = append(results, f.measure(b, size)) })
		}
		if len(results) == 0 {
			continue // The -bench flag has left it out, or it has failed.
		}
		row := append([]string{f.name}, results[0]...)
		for _, larger := range results[1:] {
			for column, value := range larger {
				row[1+column] += "; " + value
			}
		}
		rows = append(rows, row)
	}
	printTable(rows...)
}

func (f feature) measure(b *testing.B, size int) []string {
	const commits = "raftbus_commit_seconds_count"
	c := startCluster(b, benchQueue)
	pids, leader := pidsOf(c), c.Leader()
	work := f.prepare(b, c, size)
	commitsBefore, serversBefore, clientsBefore, started := metric(leader, commits), cpuTime(b, pids), clientCPUTime(b), time.Now()
	operations := int64(work())
	return []string{
		strconv.Itoa(size), figure(float64(operations) / time.Since(started).Seconds()),
		figure(microsecondsEach(cpuTime(b, pids)-serversBefore, operations)),
		figure(microsecondsEach(clientCPUTime(b)-clientsBefore, operations)),
		figure((metric(leader, commits) - commitsBefore) / float64(operations)),
	}
}

// clientCPUTime is what this process and its children that have ended have used. Running nodes are not among those.
func clientCPUTime(b *testing.B) (used time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		harness.Must(b, syscall.Getrusage(who, &usage))
		used += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return used
}

// frontOf is the node that the features' clients use. Most clients of a cluster are on a follower.
func frontOf(c *harness.Cluster) *harness.Node { return c.Followers()[0] }

// succeed waits for a program, which must end well, and returns its output.
func succeed(b *testing.B, program *harness.Process) string {
	ended := program.Result()
	if ended.Code != 0 {
		b.Fatalf("a program ended with status %d:\n%.2000s%s", ended.Code, ended.Stdout, ended.Stderr)
	}
	return ended.Stdout
}

// expectActive fails unless the queue holds so many active messages, so that no figure is that of work left undone.
func expectActive(b *testing.B, c *harness.Cluster, queue string, count int) {
	counts, err := frontOf(c).Admin().GetQueueRuntimeProperties(harness.Context(b), queue, nil)
	harness.Must(b, err)
	if int(counts.ActiveMessageCount) != count {
		b.Fatalf("%s holds %d messages, not %d", queue, counts.ActiveMessageCount, count)
	}
}
