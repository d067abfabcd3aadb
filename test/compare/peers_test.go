package compare

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"raftbus/cmd/raftbus/bench"
	"raftbus/test/harness"
)

var (
	rounds      = flag.Int("rounds", 3, "Peers and SlowSync: how often each system is started and measured")
	onlySystems = flag.String("only", "", "Peers and SlowSync: measure just the systems that match this pattern, and draw no chart")
	onlyRows    = flag.String("rows", "", "Peers and SlowSync: measure just the rows that match this pattern, and draw no chart")
)

// row is one figure of a comparison.
type row struct {
	name           string
	higherIsBetter bool
	measure        func(*testing.B, system) float64
}

// traffic is a load with as many receivers as senders. Each has so many messages in flight.
type traffic struct{ clients, inFlight, size int }

var (
	single    = traffic{1, 1, 1 << 10}
	pipelined = traffic{4, 256, 1 << 10}

	singleRow   = row{"Messages a second: 1 sender and 1 receiver, one at a time", true, single.rateFromEachNode}
	eightRow    = row{"Messages a second: 8 and 8, one at a time", true, traffic{8, 1, 1 << 10}.rate}
	pipelineRow = row{"Messages a second: 4 and 4, 256 in flight", true, pipelined.rate}
	latencyRow  = row{"Send to delivery, p50, ms", false, latency}
)

func BenchmarkPeers(b *testing.B) {
	table := compare(b, singleRow, eightRow,
		row{"Messages a second: 200 and 200, one at a time", true, traffic{200, 1, 1 << 10}.rate},
		pipelineRow,
		row{"Messages a second: 64 KiB, 32 in flight", true, traffic{4, 32, 64 << 10}.rate},
		row{"Messages a second: 1 MB, 4 in flight", true, traffic{4, 4, 1_000_000}.rate},
		latencyRow,
		row{"Server CPU a message, 256 in flight, µs", false, pipelined.cpu},
		row{"Pause with a frozen leader, ms", false, freezePause},
		// It leaves a node dead, so it comes last.
		row{"Pause after kill -9 of the leader, ms", false, killPause})
	if *onlySystems == "" && *onlyRows == "" && !b.Failed() {
		table.draw(b)
	}
}

// BenchmarkSlowSync must run under the command slowsync, which test/compare/run sees to.
func BenchmarkSlowSync(b *testing.B) { compare(b, singleRow, eightRow, pipelineRow, latencyRow) }

// compare starts the systems in turn, so that a machine whose speed drifts treats them alike.
func compare(b *testing.B, rows ...row) comparison {
	leftOut := func(pattern, name string) bool { return !regexp.MustCompile(pattern).MatchString(name) }
	systems := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool { return leftOut(*onlySystems, c.name) })
	table := comparison{rows: slices.DeleteFunc(rows, func(r row) bool { return leftOut(*onlyRows, r.name) }), samples: map[cell][]float64{}}
	for _, contender := range systems {
		table.systems = append(table.systems, contender.name)
	}
	for round := range *rounds {
		for _, contender := range systems {
			b.Run(fmt.Sprint(contender.name, "/round ", round+1), func(b *testing.B) {
				s := contender.start(b)
				pipelined.run(b, s, s.addresses, "2s") // The first seconds grow files and warm caches.
				for _, row := range table.rows {
					value, at := row.measure(b, s), cell{row.name, contender.name}
					table.samples[at] = append(table.samples[at], value)
					fmt.Printf("%s, %s: %s\n", contender.name, row.name, figure(value))
				}
			})
		}
	}
	if !b.Failed() {
		table.print()
	}
	return table
}

func (load traffic) run(b *testing.B, s system, nodes []string, duration string) bench.Result {
	clients, inFlight := strconv.Itoa(load.clients), strconv.Itoa(load.inFlight)
	return resultOf(b, s.load(nodes, "--duration", duration, "--senders", clients, "--receivers", clients,
		"--in-flight", inFlight, "--prefetch", inFlight, "--size", strconv.Itoa(load.size)))
}

func (load traffic) rate(b *testing.B, s system) float64 {
	return load.run(b, s, s.addresses, "5s").MessagesPerSecond
}

func (load traffic) cpu(b *testing.B, s system) float64 {
	before := cpuTime(b, s.pids)
	received := load.run(b, s, s.addresses, "5s").Received
	return microsecondsEach(cpuTime(b, s.pids)-before, received)
}

// fromEachNode is the median of three runs, with the first sender on the leader and on each follower in turn.
func (s system) fromEachNode(run func(nodes []string) float64) float64 {
	var figures []float64
	for first := range s.addresses {
		figures = append(figures, run(slices.Concat(s.addresses[first:], s.addresses[:first])))
	}
	return median(figures)
}

func (load traffic) rateFromEachNode(b *testing.B, s system) float64 {
	return s.fromEachNode(func(nodes []string) float64 { return load.run(b, s, nodes, "1500ms").MessagesPerSecond })
}

// latency leaves the receiver its default credit, so that no message waits for the one before it to be settled.
func latency(b *testing.B, s system) float64 {
	return s.fromEachNode(func(nodes []string) float64 {
		return resultOf(b, s.load(nodes, "--duration", "1s", "--senders", "1", "--receivers", "1", "--in-flight", "1")).DeliveryLatency.P50
	})
}

func (s system) signal(b *testing.B, signal syscall.Signal) func(node int) {
	return func(node int) { harness.Must(b, syscall.Kill(s.pids[node], signal)) }
}

func freezePause(b *testing.B, s system) float64 {
	return s.pauseOver(b, s.signal(b, syscall.SIGSTOP), s.signal(b, syscall.SIGCONT))
}

func killPause(b *testing.B, s system) float64 {
	return s.pauseAfter(b, s.leader(), s.signal(b, syscall.SIGKILL))
}
