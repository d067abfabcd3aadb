package program

import (
	"fmt"
	"net/http"
	"testing"

	"raftbus/cluster/memory"
	"raftbus/fsm/model"
	"raftbus/test/greedy"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

func awaitBudget(t *testing.T, c *harness.Cluster, limit memory.Limit, node string) {
	t.Helper()
	c.WaitMetric("raftbus_memory_budget_bytes", float64(limit.Shares().State))
	mustContain(t, c.Live()[0].Run("status").Stdout, fmt.Sprintf("of the %d MiB that %s has", limit.Shares().State>>20, node))
}

func TestSmallestMemberSetsTheMemoryBudget(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Options{Nodes: 1})
	voter, replica := c.Nodes[0], c.AddNode("--region", "west", "--replica")
	voter.Flags = []string{"--region", "east"}
	voter.CapMemory(1 << 30)
	replica.Env = []string{"RAFTBUS_MEMORY_LIMIT=512MiB"}
	c.StartAll()
	if limit := voter.Metric("raftbus_memory_limit_bytes"); limit != 1<<30 {
		t.Errorf("the node found a limit of %.0f", limit)
	}
	awaitBudget(t, c, 512<<20, replica.Name)
	replica.Kill()
	replica.Flags = append(replica.Flags, "--memory-limit", "2147483648")
	c.StartAll()
	awaitBudget(t, c, 1<<30, voter.Name)
}

func TestNodeOverItsMemoryLimitCanBeEmptied(t *testing.T) {
	t.Parallel()
	for _, unfinalized := range []bool{false, true} {
		t.Run(fmt.Sprint("unfinalized=", unfinalized), func(t *testing.T) {
			ctx := harness.Context(t)
			c := harness.Start(t, harness.Options{Nodes: 1, Unfinalized: unfinalized})
			node, shape := c.Nodes[0], greedy.AbsentReceivers(func(most int) int { return most / 16 })
			topic, err := greedy.New(shape, c.Key, c.Addrs())
			harness.Must(t, err)
			defer topic.Close()
			harness.Must(t, topic.Create(ctx))
			for node.Metric("raftbus_memory_state_bytes") <= float64(memory.Least.Shares().State) {
				harness.Must(t, topic.Load(ctx))
			}

			// Not even an entities file that it has no room for keeps the node from starting.
			node.Flags = []string{"--memory-limit", memory.Least.String()}
			node.Restart()
			c.WaitMetric("raftbus_memory_budget_bytes", float64(memory.Least.Shares().State))
			restartWith(node, append(node.Flags, "--entities", harness.WriteFile(t, "Config.json", harness.Queues("new")))...)
			mustContain(t, node.Log(), "the entities file is not applied in full")
			mustContain(t, node.Run("status").Stdout, "nothing can be added")
			harness.Must(t, topic.Load(ctx))
			mustContain(t, topic.Tally().Refusal, "not enough memory on node n1")

			receiver, err := node.Client().NewReceiverForSubscription(shape.Name, greedy.Subscription(shape.Name, 0).Subscription, nil)
			harness.Must(t, err)
			harness.Must(t, receiver.CompleteMessage(ctx, harness.ReceiveOne(t, receiver), nil))
			harness.Must(t, topic.Purge(ctx, greedy.Subscription(shape.Name, 1)))
			harness.Must(t, topic.Delete(ctx))
			harness.Eventually(t, "room for a new queue", func() error {
				return node.Call(ctx, http.MethodPost, "entity?path=new", api.EntityChange{Kind: api.KindName(model.Queue)}, nil)
			})
		})
	}
}
