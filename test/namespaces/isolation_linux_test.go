//go:build namespaces

package namespaces

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/cluster/memory"
	"raftbus/test/harness"
)

// neighbour is a namespace with a queue named q, and a client of it.
type neighbour struct {
	*harness.Namespace
	t       *testing.T
	via     *harness.Node
	session *amqp.Session
}

func newNeighbour(t *testing.T, c *harness.Cluster, name string) neighbour {
	t.Helper()
	n := neighbour{t: t, via: c.Nodes[0]}
	if name == "default" {
		n.Namespace = c.Default()
	} else {
		n.Namespace = c.CreateNamespace(name, "--replicas", strconv.Itoa(len(c.Nodes)))
	}
	n.CreateQueue(n.via, "q")
	var err error
	n.session, err = n.AMQP(n.via).NewSession(harness.Context(t), nil)
	harness.Must(t, err)
	return n
}

// send has that many messages under way at once, and returns the first error.
func (n neighbour) send(queue string, count, size int) error {
	ctx := harness.Context(n.t)
	sender, err := n.session.NewSender(ctx, queue, nil)
	if err != nil {
		return err
	}
	defer sender.Close(ctx)
	receipts := make([]amqp.SendReceipt, count)
	for i := range receipts {
		if receipts[i], err = sender.SendWithReceipt(ctx, amqp.NewMessage(make([]byte, size)), nil); err != nil {
			return err
		}
	}
	for _, receipt := range receipts {
		outcome, err := receipt.Wait(ctx)
		if rejected, refused := outcome.(*amqp.StateRejected); refused {
			return rejected.Error
		} else if err != nil {
			return err
		}
	}
	return nil
}

// fill sends until the namespace refuses for that reason, and reports whether it took any round whole.
func (n neighbour) fill(queue string, count, size int, reason string) (took bool) {
	n.t.Helper()
	for ; ; took = true {
		if err := n.send(queue, count, size); err != nil && strings.Contains(err.Error(), reason) {
			return took
		} else if err != nil {
			n.t.Fatalf("filling %s: %v", n.Name, err)
		}
	}
}

func (n neighbour) expectToReceive() {
	n.t.Helper()
	ctx := harness.Context(n.t)
	receiver, err := n.session.NewReceiver(ctx, "q", nil)
	harness.Must(n.t, err)
	message, err := receiver.Receive(ctx, nil)
	harness.Must(n.t, err)
	harness.Must(n.t, errors.Join(receiver.AcceptMessage(ctx, message), receiver.Close(ctx)))
}

func (n neighbour) expectToServe() {
	n.t.Helper()
	if err := n.send("q", 20, 1024); err != nil {
		n.t.Fatalf("%s takes no messages: %v", n.Name, err)
	}
	n.expectToReceive()
}

func TestNamespacesThatFillTheMemoryLeaveTheOthersServing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--memory-limit", memory.Least.String()}})
	quiet := newNeighbour(t, c, "quiet")
	var held int64
	for i, name := range []string{"default", "runaway"} {
		runaway := newNeighbour(t, c, name)
		// One queue stops at half of its namespace's budget, so it takes several to reach all of it.
		for queue, queues := "q", 1; runaway.fill(queue, 500, 0, "not enough memory"); queues++ {
			queue = "q" + strconv.Itoa(queues)
			runaway.CreateQueue(runaway.via, queue)
		}
		runaway.expectToReceive()
		quiet.expectToServe()
		newNeighbour(t, c, "new"+strconv.Itoa(i)).expectToServe()
		held += runaway.Status(runaway.via).Memory.StateBytes
	}
	if budget := memory.Least.Shares().State; held > budget || held < budget/2 {
		t.Errorf("the two hold %d bytes, and the node has %d for all", held, budget)
	}
}

func TestTheNamespaceThatFillsTheDiskIsRefusedBeforeTheOthers(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 1, Flags: []string{"--snapshot-log-bytes", "4194304", "--memory-limit", "256MiB"}})
	c.Nodes[0].CapDisk(300 << 20)
	c.StartAll()
	home, quiet, greedy := newNeighbour(t, c, "default"), newNeighbour(t, c, "quiet"), newNeighbour(t, c, "greedy")
	greedy.fill("q", 1, 200<<10, "nearly full")
	greedy.expectToReceive()
	home.expectToServe()
	quiet.expectToServe()
	// The first send has ended their rest, so by now they have measured the disk themselves.
	newNeighbour(t, c, "new").expectToServe()
	home.expectToServe()
	quiet.expectToServe()
}

func TestTwentyOverloadedNamespacesStayWithinTheMemoryLimitAndStarveNoOther(t *testing.T) {
	t.Parallel()
	const limitMiB = 384
	c := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--memory-limit", fmt.Sprint(limitMiB, "MiB")}})
	quiet, busy := newNeighbour(t, c, "quiet"), []neighbour{newNeighbour(t, c, "default")}
	for i := range 19 {
		busy = append(busy, newNeighbour(t, c, "busy"+strconv.Itoa(i)))
	}
	// Together they send more than the limit, all at once, and nobody receives it.
	var load sync.WaitGroup
	for _, n := range busy {
		load.Go(func() {
			if err := n.send("q", 500, 48<<10); err != nil {
				t.Errorf("sending to %s: %v", n.Name, err)
			}
		})
	}
	loaded := make(chan struct{})
	go func() {
		load.Wait()
		close(loaded)
	}()
	defer load.Wait()
	for running := true; running; {
		quiet.expectToServe()
		select {
		case <-loaded:
			running = false
		default:
		}
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Nodes[0].Process().Pid()))
	harness.Must(t, err)
	peakKiB, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindStringSubmatch(string(status))[1])
	if t.Logf("the node's peak was %d MiB", peakKiB>>10); peakKiB>>10 > limitMiB {
		t.Errorf("that is above its limit of %d", limitMiB)
	}
}
