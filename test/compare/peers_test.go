package compare

import (
	"flag"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"raftbus/test/harness"
)

var (
	rounds = flag.Int("rounds", 3, "Peers: how often each system is started and measured")
	only   = flag.String("only", "", "Peers: measure just this system, and draw no chart")
)

// The rows of the comparison.
const (
	throughput = iota
	cpu
	latency
	killPause
	freezePause
	rowCount
)

var rowNames = [rowCount]string{
	"Messages a second, end to end", "Server CPU a message, µs", "One in flight, send to delivery, p50, ms",
	"Pause after kill -9 of the leader, ms", "Pause with a frozen leader, ms",
}

// samples holds each system's figures, one for each round.
type samples map[string]*[rowCount][]float64

func BenchmarkPeers(b *testing.B) {
	all := samples{}
	for round := range *rounds {
		for _, contender := range contenders {
			if *only != "" && *only != contender.name {
				continue
			}
			if all[contender.name] == nil {
				all[contender.name] = new([rowCount][]float64)
			}
			b.Run(fmt.Sprint(contender.name, "/round ", round+1), func(b *testing.B) {
				figures := measure(b, contender.start(b))
				for row, value := range figures {
					all[contender.name][row] = append(all[contender.name][row], value)
				}
				fmt.Printf("%s: %.5g\n", contender.name, figures)
			})
		}
	}
	if *only == "" && !b.Failed() {
		all.print()
		all.draw(b)
	}
}

func measure(b *testing.B, s system) (figures [rowCount]float64) {
	resultOf(b, s.load(s.addresses, "--duration", "2s")) // The first seconds grow files and warm caches.
	before := cpuTime(b, s.pids)
	full := resultOf(b, s.load(s.addresses, "--duration", "10s"))
	figures[throughput], figures[cpu] = full.MessagesPerSecond, microsecondsEach(cpuTime(b, s.pids)-before, full.Received)

	// One message at a time, with the sender on the leader and on each follower in turn.
	var latencies []float64
	for first := range s.addresses {
		nodes := slices.Concat(s.addresses[first:], s.addresses[:first])
		one := resultOf(b, s.load(nodes, "--duration", "1s", "--senders", "1", "--receivers", "1", "--in-flight", "1"))
		latencies = append(latencies, one.DeliveryLatency.P50)
	}
	figures[latency] = median(latencies)
	signalLeader := func(leader int, signal syscall.Signal) { harness.Must(b, syscall.Kill(s.pids[leader], signal)) }
	figures[freezePause] = s.pauseOver(b,
		func(leader int) { signalLeader(leader, syscall.SIGSTOP) }, func(leader int) { signalLeader(leader, syscall.SIGCONT) })
	figures[killPause] = s.pauseAfter(b, s.leader(), func(leader int) { signalLeader(leader, syscall.SIGKILL) })
	return figures
}
