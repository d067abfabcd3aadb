package compare

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"raftbus/cmd/raftbus/bench"
	"raftbus/test/harness"
)

var totalRate = flag.Int("total-rate", 1800, "MoreNodes: messages a second over all namespaces")

const (
	// spreadNamespaces have three copies each, so they fall evenly on 3, 6 and 9 nodes, and so do their leaders.
	spreadNamespaces = 18
	loadWatched      = 10 * time.Second
)

// writtenBytes is what the machine has sent to its disks so far. A process's own count is far too
// high, since Linux charges it for a whole large page each time that it changes a few bytes.
func writtenBytes(b *testing.B) float64 {
	counters, err := os.ReadFile("/proc/vmstat")
	harness.Must(b, err)
	kibibytes, _ := strconv.ParseFloat(regexp.MustCompile(`(?m)^pgpgout (\d+)`).FindStringSubmatch(string(counters))[1], 64)
	return kibibytes * 1024
}

// startLoadOn runs for a little longer than watchNodes, with a sender and a receiver on each of the nodes.
func startLoadOn(b *testing.B, space *harness.Namespace, nodes []*harness.Node, flags ...string) *harness.Process {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.Addr)
	}
	clients := strconv.Itoa(len(nodes))
	return harness.Spawn(b, []string{"RAFTBUS_CONNECTION_STRING=" + space.ConnectionString(nodes[0])}, append([]string{
		"bench", "--json", "--address", "bench", "--node", strings.Join(addresses, ","), "--senders", clients, "--receivers", clients,
		"--duration", (loadWatched + 5*time.Second).String(),
	}, flags...)...)
}

// watchNodes returns each node's percent of a core, and the MiB a second that a node writes on average, once the loads are under way.
func watchNodes(b *testing.B, c *harness.Cluster, loads ...*harness.Process) (cpu []float64, disk float64) {
	for _, load := range loads {
		load.WaitOutput(`(?m)^ +1s `)
	}
	before, written := cpuOfEach(b, c), writtenBytes(b)
	time.Sleep(loadWatched)
	for i, used := range cpuOfEach(b, c) {
		cpu = append(cpu, 100*float64(used-before[i])/float64(loadWatched))
	}
	return cpu, (writtenBytes(b) - written) / (1 << 20) / loadWatched.Seconds() / float64(len(c.Nodes))
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

func BenchmarkMoreNodes(b *testing.B) {
	rows := [][]string{{"Nodes", "Messages a second", "A node's CPU, % of a core: mean (most)", "A node's writes, MiB/s: mean", "Send to delivery, median, ms"}}
	for _, nodes := range []int{3, 6, 9} {
		b.Run(strconv.Itoa(nodes), func(b *testing.B) { rows = append(rows, spreadLoadOver(b, nodes)) })
	}
	printTable(rows...)
}

func spreadLoadOver(b *testing.B, nodes int) []string {
	c := harness.Start(b, harness.Options{Nodes: nodes})
	var loads []*harness.Process
	for _, space := range createNamespaces(b, c, spreadNamespaces) {
		var holders []*harness.Node
		for _, name := range space.WaitWhole().Nodes {
			holders = append(holders, c.Node(name))
		}
		loads = append(loads, startLoadOn(b, space, holders, "--rate", strconv.Itoa(*totalRate/spreadNamespaces)))
	}
	cpu, disk := watchNodes(b, c, loads...)
	var rate float64
	var latencies []float64
	for _, load := range loads {
		result := resultOf(b, load)
		rate, latencies = rate+result.MessagesPerSecond, append(latencies, result.DeliveryLatency.P50)
	}
	meanAndMost := func(values []float64) string {
		return fmt.Sprintf("%s (%s)", figure(mean(values)), figure(slices.Max(values)))
	}
	return []string{strconv.Itoa(nodes), figure(rate), meanAndMost(cpu), figure(disk), figure(median(latencies))}
}

// BenchmarkPassingOn has clients reach a namespace on its own three nodes, and through a fourth node that has no copy.
func BenchmarkPassingOn(b *testing.B) {
	c := harness.Start(b, harness.Options{Nodes: 4})
	space := c.CreateNamespace("passed", "--nodes", "n1,n2,n3")
	space.CreateQueue(c.Node(space.WaitWhole().Leader), "bench")
	rows := [][]string{{"Load", "Through", "Messages a second", "Send to delivery, median, ms", "CPU of the three copies, µs a message", "CPU of the fourth node, µs a message"}}
	for _, rate := range []string{"500", "20000"} {
		for _, way := range []struct {
			name string
			via  []*harness.Node
		}{{"a node with a copy", c.Nodes[:3]}, {"the node without one", []*harness.Node{c.Nodes[3], c.Nodes[3], c.Nodes[3]}}} {
			load := startLoadOn(b, space, way.via, "--rate", rate)
			cpu, _ := watchNodes(b, c, load)
			result := resultOf(b, load)
			rows = append(rows, []string{
				rate + " a second", way.name, figure(result.MessagesPerSecond), figure(result.DeliveryLatency.P50),
				figure(microsecondsAt(3*mean(cpu[:3]), result)), figure(microsecondsAt(cpu[3], result)),
			})
		}
	}
	printTable(rows...)
}

// microsecondsAt turns percent of a core into the time for each message.
func microsecondsAt(percent float64, result bench.Result) float64 {
	return percent * 1e4 / result.MessagesPerSecond
}
