package compare

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

var (
	logStore   = flag.String("log-store", "wal", "raftbus's log: wal or bolt")
	soakFor    = flag.Duration("soak", 10*time.Minute, "Soak: how long")
	backlogLen = flag.Int("backlog", 10_000_000, "Backlog: messages of 1 KiB; needs 5 times their size in free disk")
)

func startCluster(b *testing.B, entities string) *harness.Cluster {
	return harness.Start(b, harness.Options{Entities: entities, Flags: []string{"--log-store", *logStore}})
}

func BenchmarkIdle(b *testing.B) {
	const watched = 20 * time.Second
	harness.Binary(b)
	started := time.Now()
	c := startCluster(b, benchQueue)
	ready := time.Since(started)
	time.Sleep(2 * time.Second)
	leader := []int{c.Leader().Process().Pid()}
	before := cpuTime(b, leader)
	time.Sleep(watched)
	printTable([]string{"Idle", ""},
		[]string{"Three new nodes healthy, s", figure(ready.Seconds())},
		[]string{"Resident memory of the largest node, MiB", figure(mostMemory(b, pidsOf(c), "VmRSS"))},
		[]string{"CPU of the leader, % of a core", figure(100 * float64(cpuTime(b, leader)-before) / float64(watched))})
}

func BenchmarkSoak(b *testing.B) {
	c := startCluster(b, "")
	leader := c.Leader()
	term := metric(leader, "raftbus_term")
	result := resultOf(b, startBench(c, c.Addrs(), "--duration", soakFor.String()))
	printTable([]string{"Full load for " + soakFor.String(), ""},
		[]string{"Messages", fmt.Sprint(result.Received)},
		[]string{"Messages a second", figure(result.MessagesPerSecond)},
		[]string{"Longest pause, ms", figure(result.LongestPause)},
		[]string{"Send to delivery, p99.9, ms", figure(result.DeliveryLatency.P999)},
		[]string{"Snapshots on the leader", figure(metric(leader, "raftbus_snapshot_seconds_count"))},
		[]string{"Elections", figure(metric(leader, "raftbus_term") - term)},
		[]string{"Anonymous memory of the largest node, MiB", figure(mostMemory(b, pidsOf(c), "RssAnon"))},
		[]string{"Disk of the leader, MiB", figure(diskMiB(leader.Dir))})
}

// backlogRun notes each figure as it is taken, so that a run which fails later still shows them.
type backlogRun struct {
	*testing.B
	*harness.Cluster
	rows    [][]string
	waiting int
}

func (r *backlogRun) note(what string, value float64) {
	r.rows = append(r.rows, []string{what, figure(value)})
	fmt.Printf("%s: %s\n", what, figure(value))
}

// load runs `raftbus bench` on the queue, and returns its report and the most anonymous memory that any node had meanwhile.
func (r *backlogRun) load(flags ...string) (perSecond, peakMiB float64) {
	load := startBench(r.Cluster, r.Addrs()[:3], append([]string{"--address", "bench"}, flags...)...)
	for pids := pidsOf(r.Cluster); load.Running(); time.Sleep(200 * time.Millisecond) {
		peakMiB = max(peakMiB, mostMemory(r.B, pids, "RssAnon"))
	}
	return resultOf(r.B, load).MessagesPerSecond, peakMiB
}

func (r *backlogRun) mostDisk() (most float64) {
	for _, n := range r.Nodes {
		most = max(most, diskMiB(n.Dir))
	}
	return most
}

func (r *backlogRun) fillTo(count int) (peakMiB float64) {
	perSecond, peak := r.load("--receivers", "0", "--count", strconv.Itoa(count-r.waiting))
	r.waiting = count
	r.note(fmt.Sprintf("Filling to %d: messages a second", count), perSecond)
	r.note(fmt.Sprintf("Filling to %d: peak anonymous memory of any node, MiB", count), peak)
	return peak
}

func BenchmarkBacklog(b *testing.B) {
	expiring := harness.Entities(`"Queues": [{"Name": "bench", "Properties": {"MaxSizeInMegabytes": 81920, "DefaultMessageTimeToLive": "P1D"}}]`)
	r := &backlogRun{B: b, Cluster: startCluster(b, expiring), rows: [][]string{{"Backlog", ""}}}
	defer func() { printTable(r.rows...) }()
	r.leaveDeadLetter()
	r.load("--duration", "3s")
	empty, _ := r.load("--duration", "30s")
	r.note("Empty queue: messages a second", empty)

	atATenth := r.fillTo(*backlogLen / 10)
	r.fillTo(*backlogLen / 2)
	r.addNode()
	r.note("Memory for one more waiting message, B", (r.fillTo(*backlogLen)-atATenth)*(1<<20)/float64(*backlogLen-*backlogLen/10))
	r.note("Disk of the largest node, MiB", r.mostDisk())

	r.KillAll()
	started := time.Now()
	r.StartAll()
	r.note("Restart of all three nodes to healthy, s", time.Since(started).Seconds())
	lowerRate := r.drain()

	time.Sleep(20 * time.Second)
	r.note("20 s after the drain: anonymous memory of the largest node, MiB", mostMemory(b, pidsOf(r.Cluster), "RssAnon"))
	r.note("20 s after the drain: disk of the largest node, MiB", r.mostDisk())

	// A machine's speed drifts over so long a run, so the empty queue is measured at both ends.
	again, _ := r.load("--duration", "30s")
	r.note("Empty queue again: messages a second", again)
	r.note("The lower rate with the backlog, against the faster empty queue, %", 100*lowerRate/max(empty, again))
}

// leaveDeadLetter pins one message that is older than the whole backlog.
func (r *backlogRun) leaveDeadLetter() {
	ctx, session := harness.Context(r.B), r.Nodes[0].Session()
	sender, err := session.NewSender(ctx, "bench", nil)
	harness.Must(r.B, err)
	harness.Must(r.B, sender.Send(ctx, amqp.NewMessage([]byte("old")), nil))
	receiver, err := session.NewReceiver(ctx, "bench", nil)
	harness.Must(r.B, err)
	message, err := receiver.Receive(ctx, nil)
	harness.Must(r.B, err)
	harness.Must(r.B, receiver.RejectMessage(ctx, message, nil))
	harness.Must(r.B, session.Close(ctx))
}

// addNode lets a fourth node catch up while a load runs on another queue, and removes it again.
func (r *backlogRun) addNode() {
	load := startBench(r.Cluster, r.Addrs(), "--duration", "20m")
	added, started := r.AddNode(), time.Now()
	added.Start()
	for status := 0; status != http.StatusOK; status, _, _ = added.Get("/health") {
		if time.Sleep(100 * time.Millisecond); !load.Running() {
			r.Fatal("the new node did not catch up")
		}
	}
	r.note(fmt.Sprintf("A new node catches up on %d messages under full load, s", r.waiting), time.Since(started).Seconds())
	harness.Must(r.B, load.Signal(os.Interrupt))
	r.note("Longest pause meanwhile, ms", pauseOf(r.B, load))
	if removed := r.Nodes[0].Run("node", "remove", added.Name, "--yes"); removed.Code != 0 {
		r.Fatal(removed.Stderr)
	}
	added.Kill()
	harness.Must(r.B, os.RemoveAll(added.Dir))
	r.Nodes = slices.DeleteFunc(r.Nodes, func(n *harness.Node) bool { return n == added })
}

// drain sends for a while as it starts to receive, so that each message goes through the whole
// backlog's storage. It returns the lower of the two rates in that time: they differ, since sends give way to receivers that are behind.
func (r *backlogRun) drain() float64 {
	started := time.Now()
	load := startBench(r.Cluster, r.Addrs(), "--address", "bench", "--adopt", "--duration", "60s")
	result := resultOf(r.B, load)
	sent := float64(result.Acknowledged) / result.Seconds
	r.note("With the backlog: messages received a second", result.MessagesPerSecond)
	r.note("With the backlog: messages sent a second meanwhile", sent)
	r.note("Draining the rest: messages a second", (float64(result.Adopted+result.Received)-result.MessagesPerSecond*result.Seconds)/(time.Since(started).Seconds()-result.Seconds))
	if int(result.Adopted) != r.waiting {
		r.Fatalf("%d messages came out of a backlog of %d: %s", result.Adopted, r.waiting, strings.TrimSpace(result.LastError))
	}
	return min(sent, result.MessagesPerSecond)
}
