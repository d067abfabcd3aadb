package operations

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestGrowAndShrinkUnderLoad(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: entities})
	for range 4 {
		c.AddNode()
	}
	l, first, last := startLoad(t, c), c.Nodes[0], c.Nodes[4]
	for _, size := range []int{3, 5} {
		c.Nodes[size-2].Start()
		c.Nodes[size-1].Start()
		if status := awaitVoters(t, first, size); status.FailureTolerance != size/2 {
			t.Fatalf("%+v", status)
		}
		l.awaitProgress()
	}
	// The leader goes first, and is itself the node that is asked.
	expect(t, last.Run("node", "transfer-leadership", "n1"), 0, "The leader is n1")
	for i, leaving := range c.Nodes[:4] {
		asked := []*harness.Node{leaving, last}[i%2]
		expect(t, asked.Run("node", "remove", leaving.Name, "--yes"), 0, "Removed "+leaving.Name)
		expect(t, leaving.Process().Result(), 0)
		awaitVoters(t, last, 4-i)
		l.awaitProgress()
	}
	expect(t, last.Run("node", "remove", "n5", "--yes"), 1, "only voter")
	expect(t, last.Run("node", "transfer-leadership"), 1, "no other voter")

	// A removed node stays out, until it comes with an empty folder.
	first.Join = []string{"--join", last.ClusterAddr}
	first.Start()
	expect(t, first.Process().Result(), 1, "was removed")
	harness.Must(t, os.RemoveAll(first.Dir))
	first.Start()
	awaitVoters(t, last, 2)
	l.finish()
}

func TestChangesThatWouldBreakTheQuorumAreRefused(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	expect(t, n1.Run("node", "transfer-leadership"), 0, "The leader is n")
	expect(t, n1.Run("node", "remove", "n3"), 1, "n3", "not confirmed")
	expect(t, n1.Run("node", "remove", "n9", "--yes"), 1, "n1, n2, n3")
	n1.Process().WaitOutput(`audit.* action=remove-node target=n9 .*error=`)
	expect(t, n1.Run("node", "transfer-leadership", "n9"), 1, "n9")

	var key struct{ PrimaryKey string }
	harness.Must(t, n1.Call(harness.Context(t), http.MethodPost, "key?name=app", map[string]any{"rights": []string{"Send", "Listen"}}, &key))
	asApp := []string{"RAFTBUS_CONNECTION_STRING=" + n1.ConnectionStringFor("app", key.PrimaryKey)}
	for _, args := range [][]string{
		{"node", "remove", "n3", "--yes"}, {"node", "transfer-leadership"}, {"upgrade", "finalize"}, {"resume", "--yes"}, {"backup", t.TempDir() + "/backup"},
	} {
		expect(t, harness.Run(t, asApp, args...), 1, "Manage")
	}

	n3.Stop()
	c.Leader()
	expect(t, n1.Run("node", "remove", "n2", "--yes"), 1, "would break the quorum", "First start or remove n3")
	expect(t, n1.Run("node", "transfer-leadership", "n3"), 1, "n3 is down")
	n2.WaitHealthy()
	expect(t, n2.Run("node", "remove", "n3", "--yes"), 0)
	awaitVoters(t, n1, 2)
	// It was down, and so still takes itself for a voter.
	n3.Start()
	expect(t, n3.Process().Result(), 1, "was removed")
	awaitVoters(t, n1, 2)
}

func TestNodesReturnOnNewAddresses(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	sendTo(t, c.Nodes[0], "kept", text("before"))
	awaitAddresses := func() {
		t.Helper()
		for i, node := range c.Nodes {
			status := awaitVoters(t, node, 3)
			if _, port, _ := strings.Cut(node.ClusterAddr, ":"); !strings.HasSuffix(status.Nodes[i].Address, ":"+port) {
				t.Fatalf("%s is at %s: %+v", node.Name, node.ClusterAddr, status)
			}
		}
	}
	moved := c.Leader()
	moved.Kill()
	moved.ClusterAddr = harness.FreeAddr(t)
	moved.Restart()
	awaitAddresses()

	// All at once, and by name.
	c.KillAll()
	var names []string
	for _, node := range c.Nodes {
		node.ClusterAddr = harness.FreeAddr(t)
		names = append(names, strings.Replace(node.ClusterAddr, "127.0.0.1", "localhost", 1))
	}
	for i, node := range c.Nodes {
		node.Join = []string{"--join", strings.Join(names, ","), "--cluster-advertise", names[i]}
	}
	c.StartAll()
	awaitAddresses()

	// The membership has the new addresses: with no --join of any use, the nodes still find each other.
	for _, node := range c.Nodes {
		harness.Eventually(t, "the new address of "+node.Name+" to be recorded", func() error {
			for _, other := range c.Nodes {
				if strings.Contains(other.Log(), "member="+node.Name+" address=localhost") {
					return nil
				}
			}
			return errors.New("no leader has logged it")
		})
	}
	sendTo(t, c.Nodes[1], "kept", text("between"))
	c.KillAll()
	for i, node := range c.Nodes {
		node.Join = []string{"--join", names[i], "--cluster-advertise", names[i]}
	}
	c.StartAll()
	if bodies, _ := peek(t, c.Nodes[2], "kept"); bodies != "before between" {
		t.Fatalf("the queue holds %q", bodies)
	}
}
