package compare

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

var idleNamespaces = flag.Int("namespaces", 100, "IdleNamespaces: how many")

// createNamespaces makes so many, each with a queue named bench, and waits until all their copies are healthy.
func createNamespaces(b *testing.B, c *harness.Cluster, count int) (spaces []*harness.Namespace) {
	const atOnce = 10
	for len(spaces) < count {
		var names []string
		var creations []*harness.Process
		for i := len(spaces); i < min(len(spaces)+atOnce, count); i++ {
			name := "team" + strconv.Itoa(i)
			names, creations = append(names, name), append(creations, c.Nodes[0].Spawn("namespace", "create", name))
		}
		for i, creation := range creations {
			if result := creation.Result(); result.Code != 0 {
				b.Fatal(result.Stderr)
			}
			spaces = append(spaces, c.Namespace(names[i]))
		}
	}
	for _, space := range spaces {
		space.CreateQueue(c.Node(space.WaitWhole().Leader), "bench")
	}
	return spaces
}

// footprint is what the node that uses most of each thing uses.
type footprint struct{ memoryMiB, cpuPercent, diskMiB, files, threads float64 }

// idleFootprint first lets the cluster settle, and its nodes give free memory back.
func idleFootprint(b *testing.B, c *harness.Cluster, settle time.Duration) (most footprint) {
	const watched = 20 * time.Second
	time.Sleep(settle)
	before := cpuOfEach(b, c)
	time.Sleep(watched)
	for i, used := range cpuOfEach(b, c) {
		node := c.Nodes[i]
		most.cpuPercent = max(most.cpuPercent, 100*float64(used-before[i])/float64(watched))
		most.diskMiB = max(most.diskMiB, diskMiB(node.Dir))
		most.files = max(most.files, countProcEntries(b, node, "fd"))
		most.threads = max(most.threads, countProcEntries(b, node, "task"))
	}
	most.memoryMiB = mostMemory(b, pidsOf(c), "VmRSS")
	return most
}

func cpuOfEach(b *testing.B, c *harness.Cluster) (used []time.Duration) {
	for _, pid := range pidsOf(c) {
		used = append(used, cpuTime(b, []int{pid}))
	}
	return used
}

func countProcEntries(b *testing.B, n *harness.Node, folder string) float64 {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/%s", n.Process().Pid(), folder))
	harness.Must(b, err)
	return float64(len(entries))
}

func BenchmarkIdleNamespaces(b *testing.B) {
	c := startCluster(b, "")
	without := idleFootprint(b, c, 2*time.Second)
	spaces := createNamespaces(b, c, *idleNamespaces)
	with := idleFootprint(b, c, 25*time.Second)
	row := func(what string, without, with float64) []string {
		return []string{what, figure(without), figure(with), figure(with - without)}
	}
	printTable([]string{"The most of any of three nodes", "Only default", fmt.Sprint(len(spaces), " more namespaces"), "Added"},
		row("Resident memory, MiB", without.memoryMiB, with.memoryMiB), row("CPU, % of a core", without.cpuPercent, with.cpuPercent),
		row("Disk, MiB", without.diskMiB, with.diskMiB), row("Open files and sockets", without.files, with.files), row("Threads", without.threads, with.threads))

	rows := [][]string{{"Node killed", "Namespaces that it led", "Their median pause, ms", "Their longest, ms", "Longest of the others, ms"}}
	for i, victim := range c.Nodes {
		awaitSpreadLeaders(b, c)
		led, others := pausesAfterKilling(b, victim, c.Nodes[(i+1)%len(c.Nodes)], spaces)
		if len(led) > 0 {
			rows = append(rows, []string{victim.Name, strconv.Itoa(len(led)), figure(median(led)), figure(slices.Max(led)), figure(slices.Max(append(others, 0)))})
		}
		victim.Restart()
		for _, space := range spaces {
			space.WaitWhole()
		}
	}
	printTable(rows...)
}

// awaitSpreadLeaders waits until every node leads about as many namespaces, which is how a cluster normally runs.
func awaitSpreadLeaders(b *testing.B, c *harness.Cluster) {
	for spread, started := false, time.Now(); !spread; time.Sleep(time.Second) {
		if time.Since(started) > 5*time.Minute {
			b.Fatal("the leaders have not spread")
		}
		var list api.NamespaceList
		harness.Must(b, c.Nodes[0].Call(harness.Context(b), http.MethodGet, "namespaces", nil, &list))
		led := make([]int, len(c.Nodes))
		for _, listed := range list.Namespaces {
			if at := slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return n.Name == listed.Leader }); at >= 0 {
				led[at]++
			}
		}
		spread = slices.Max(led)-slices.Min(led) <= 2
	}
}

// pausesAfterKilling sends a message to every namespace through another node as soon as the victim is gone.
// It returns the milliseconds from the kill to each acknowledgement, apart for the namespaces that the victim led.
func pausesAfterKilling(b *testing.B, victim, via *harness.Node, spaces []*harness.Namespace) (led, others []float64) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	senders, leaders := make([]*amqp.Sender, len(spaces)), make([]*harness.Node, len(spaces))
	for i, space := range spaces {
		conn := space.AMQP(via)
		defer conn.Close()
		session, err := conn.NewSession(ctx, nil)
		harness.Must(b, err)
		senders[i], err = session.NewSender(ctx, "bench", nil)
		harness.Must(b, err)
	}
	// The sign-ins have stirred every namespace.
	time.Sleep(4 * time.Second)
	for i, space := range spaces {
		leaders[i] = space.Leader()
	}
	pauses, killed := make([]float64, len(spaces)), time.Now()
	victim.Kill()
	var sending sync.WaitGroup
	for i, sender := range senders {
		sending.Go(func() {
			if err := sender.Send(ctx, amqp.NewMessage([]byte("after")), nil); err != nil {
				b.Errorf("sending to %s: %v", spaces[i].Name, err)
			}
			pauses[i] = time.Since(killed).Seconds() * 1000
		})
	}
	sending.Wait()
	for i, pause := range pauses {
		if leaders[i] == victim {
			led = append(led, pause)
		} else {
			others = append(others, pause)
		}
	}
	return led, others
}
