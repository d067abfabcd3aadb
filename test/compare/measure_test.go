package compare

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"raftbus/cmd/raftbus/bench"
	"raftbus/test/harness"
)

// cpuTime is what the processes have used so far, in user and kernel mode.
func cpuTime(b *testing.B, pids []int) (used time.Duration) {
	for _, pid := range pids {
		// This is the clock that clock_getcpuclockid(3) names. /proc counts only in steps of 10 ms.
		clock := int32(^pid<<3 | 2)
		var reading unix.Timespec
		harness.Must(b, unix.ClockGettime(clock, &reading))
		used += time.Duration(reading.Nano())
	}
	return used
}

// mostMemory is the largest value of a field of /proc/PID/status, in MiB.
func mostMemory(b *testing.B, pids []int, field string) (most float64) {
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		harness.Must(b, err)
		kilobytes, _ := strconv.ParseFloat(regexp.MustCompile(field + `:\s+(\d+)`).FindStringSubmatch(string(status))[1], 64)
		most = max(most, kilobytes/1024)
	}
	return most
}

// diskMiB counts a file that has several names once.
func diskMiB(folder string) (size float64) {
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // The node removes files while they are counted.
		}
		if info, err := entry.Info(); err == nil {
			if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				seen[stat.Ino], size = true, size+float64(stat.Blocks)/2048
			}
		}
		return nil
	})
	return size
}

func pidsOf(c *harness.Cluster) (pids []int) {
	for _, n := range c.Live() {
		pids = append(pids, n.Process().Pid())
	}
	return pids
}

func metric(n *harness.Node, name string) float64 {
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + ` (\S+)$`).FindStringSubmatch(n.Metrics())
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func startBench(c *harness.Cluster, nodes []string, arguments ...string) *harness.Process {
	return c.Live()[0].Spawn(append([]string{"bench", "--json", "--node", strings.Join(nodes, ",")}, arguments...)...)
}

// resultOf waits for a load generator. One that lost a message fails the benchmark.
func resultOf(b *testing.B, load *harness.Process) (result bench.Result) {
	<-load.Done()
	if ended := load.Result(); ended.Code != 0 || json.Unmarshal([]byte(ended.Stdout), &result) != nil {
		b.Fatalf("the load ended with status %d:\n%s%s", ended.Code, ended.Stdout, ended.Stderr)
	}
	return result
}

func microsecondsEach(used time.Duration, count int64) float64 {
	return float64(used.Microseconds()) / float64(count)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// figure keeps three significant digits.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func printTable(rows ...[]string) {
	fmt.Println()
	for i, row := range rows {
		if fmt.Println("|", strings.Join(row, " | "), "|"); i == 0 {
			fmt.Println(strings.Repeat("|---", len(row)) + "|")
		}
	}
	fmt.Println()
}
