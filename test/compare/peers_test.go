package compare

import (
	"flag"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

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
	figures[freezePause] = pauseAfter(b, s, syscall.SIGSTOP)
	figures[killPause] = pauseAfter(b, s, syscall.SIGKILL)
	return figures
}

// pauseAfter signals the leader under a steady load on the other nodes. The load ends once it has flowed again for a second.
func pauseAfter(b *testing.B, s system, signal syscall.Signal) float64 {
	leader := s.leader()
	load := s.load(slices.Delete(slices.Clone(s.addresses), leader, leader+1), "--duration", "50s", "--rate", "2000")
	load.WaitOutput(`(?m)^ +1s `)
	harness.Must(b, syscall.Kill(s.pids[leader], signal))
	signalled := len(load.Output())
	harness.Eventually(b, "the load flows again", func() error { return flowsAgain(load.Output()[signalled:]) })
	harness.Must(b, load.Signal(syscall.SIGINT))
	pause := pauseOf(b, load)
	if signal == syscall.SIGSTOP {
		harness.Must(b, syscall.Kill(s.pids[leader], syscall.SIGCONT))
		// Every system gets the same time to take the node back.
		time.Sleep(3 * time.Second)
		resultOf(b, s.load(s.addresses, "--duration", "1s", "--rate", "2000"))
	}
	return pause
}
