//go:build overload

package overload

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/test/greedy"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

const mebibyte = 1 << 20

// machines describes the nodes. A disk of zero is not capped.
type machines struct {
	nodes        int
	memory, disk int64
	version      uint32
}

// world is a cluster with a bystander's queue. A test and its subtests must not share one.
type world struct {
	*harness.Cluster
	machines
	t testing.TB
	// ctx ends early if a bystander fails, so that the greedy client does not wait for a dead node.
	ctx    context.Context
	giveUp context.CancelCauseFunc
}

func start(t testing.TB, m machines) *world {
	c := harness.New(t, harness.Options{Nodes: m.nodes, Entities: harness.Queues(bystanderQueue), Unfinalized: m.version == fsm.Version1})
	for _, n := range c.Nodes {
		if m.disk > 0 {
			n.CapDisk(m.disk)
		}
		n.CapMemory(m.memory)
	}
	c.StartAll()
	w := &world{Cluster: c, machines: m, t: t}
	w.ctx, w.giveUp = context.WithCancelCause(t.Context())
	if version := w.status().MachineVersion; version != m.version {
		t.Fatalf("the cluster is at machine version %d", version)
	}
	return w
}

func atBothVersions(t *testing.T, m machines, test func(*testing.T, *world)) {
	for _, m.version = range []uint32{fsm.Version2, fsm.Version1} {
		t.Run(fmt.Sprint("version-", m.version), func(t *testing.T) { test(t, start(t, m)) })
	}
}

func (w *world) status() api.Status {
	w.t.Helper()
	status, err := w.Nodes[0].Status()
	harness.Must(w.t, err)
	return status
}

// beside fails the test if a bystander gets an error during the work, or a node dies.
func (w *world) beside(work func()) (longestPause time.Duration) {
	w.t.Helper()
	longestPause, err := beside(w.ctx, w.Nodes[len(w.Nodes)-1].Addr, w.Key, work, w.giveUp)
	harness.Must(w.t, err)
	if live := len(w.Live()); live < w.nodes {
		w.t.Fatalf("only %d nodes are still running", live)
	}
	return longestPause
}

func (w *world) create(shape greedy.Shape) *greedy.Client {
	w.t.Helper()
	client, err := greedy.New(shape, w.Key, w.Addrs())
	harness.Must(w.t, err)
	w.t.Cleanup(client.Close)
	harness.Must(w.t, client.Create(w.ctx))
	return client
}

// load requires a definite answer to every send, and the entities to hold what those answers say.
func (w *world) load(client *greedy.Client) {
	w.t.Helper()
	err := client.Load(w.ctx)
	// A bystander that fails closes the client's connections, and the sends that it cuts off are not the fault.
	harness.Must(w.t, context.Cause(w.ctx))
	harness.Must(w.t, err)
	if tally := client.Tally(); tally.Unknown > 0 {
		w.t.Errorf("some sends had no definite answer: %+v", tally)
	}
	w.verify(client)
}

func (w *world) verify(client *greedy.Client) {
	w.t.Helper()
	harness.Eventually(w.t, "the accepted messages to arrive", func() error {
		harness.Must(w.t, context.Cause(w.ctx))
		return client.Verify(w.ctx)
	})
}

// run creates and loads a shape beside a bystander.
func (w *world) run(shape greedy.Shape) *greedy.Client {
	w.t.Helper()
	client := w.create(shape)
	pause := w.beside(func() { w.load(client) })
	w.t.Logf("the bystander waited at most %s; %+v; %+v", pause, client.Tally(), w.status().Memory)
	return client
}

// restart kills all nodes, and requires them to come back with what they had.
func (w *world) restart(client *greedy.Client) {
	w.t.Helper()
	w.KillAll()
	w.StartAll()
	w.beside(func() { w.verify(client) })
}

// remove deletes a shape's entities, and waits until their memory is free.
func (w *world) remove(client *greedy.Client) {
	w.t.Helper()
	harness.Must(w.t, client.Delete(w.ctx))
	harness.Eventually(w.t, "the state's memory to come back", func() error {
		if bytes := w.status().Memory.StateBytes; bytes > 64<<10 {
			return fmt.Errorf("it takes %d bytes", bytes)
		}
		return nil
	})
}

func (w *world) entity(client *greedy.Client, name string) api.Entity {
	w.t.Helper()
	described, err := client.Entity(w.ctx, model.Path{Name: name})
	harness.Must(w.t, err)
	return described
}

// expectRefusal requires the condition that SDKs know as a quota or as a failed commit, with a text that names the cause.
func expectRefusal(t *testing.T, client *greedy.Client, causes ...string) {
	t.Helper()
	tally := client.Tally()
	if !strings.HasPrefix(tally.Refusal, "amqp:transaction:rollback") {
		causes = append(causes, "amqp:resource-limit-exceeded")
	}
	for _, text := range causes {
		if !strings.Contains(tally.Refusal, text) {
			t.Errorf("no refusal says %q: %+v", text, tally)
		}
	}
}
