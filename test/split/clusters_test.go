package split

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// startRegions starts two voters in the east and a replica in the west, which holds one message.
func startRegions(t *testing.T) (east []*harness.Node, west *harness.Node) {
	c := harness.New(t, harness.Options{Nodes: 2, Entities: entities, Flags: []string{"--region", "east"}})
	west = c.AddNode("--region", "west", "--replica")
	c.StartAll()
	expect(t, c.Nodes[0].Run("send", "orders", "original"), 0)
	awaitCopy(t, c.Nodes[0], west)
	return c.Nodes[:2], west
}

func TestRebuiltRegionWaitsForTheClusterThatCallsIt(t *testing.T) {
	t.Parallel()
	east, west := startRegions(t)
	wipe(t, east...)
	start(east...)
	for _, n := range east {
		awaitRefusal(t, n, "no leader is known")
		n.Process().WaitOutput("entered the cluster.* cluster=" + clusterOf(t, west))
	}
	expect(t, west.Run("geo", "promote", "west", "--force", "--yes"), 0)
	awaitMembers(t, west, 3)
	expect(t, west.Run("peek", "orders"), 0, "original")
	awaitRefusal(t, east[0], "replica")
}

func TestRebuiltRegionStopsWhenItMeetsTheCluster(t *testing.T) {
	t.Parallel()
	east, west := startRegions(t)
	original := clusterOf(t, west)
	west.Kill()
	wipe(t, east...)
	start(east...)
	east[0].WaitHealthy()
	expect(t, east[0].Run("send", "orders", "stray"), 0)

	west.Start()
	for _, n := range east {
		expect(t, n.Process().Result(), 1, original, "Nothing was deleted")
	}
	west.Process().WaitOutput("another cluster")
	if strings.Contains(west.Log(), "empty data folder") {
		t.Fatalf("the only copy is advised to start empty:\n%s", west.Log())
	}
	west.Kill()
	expect(t, harness.Run(t, nil, "export", "--data", west.Dir), 0, "original")
	expect(t, harness.Run(t, nil, "export", "--data", east[0].Dir), 0, "stray")

	// It stays stopped when the two are parted again, until the operator decides for it.
	east[0].Start()
	expect(t, east[0].Process().Result(), 1, original, "stopped.txt")
	keepThisSide(t, east...)
	start(east...)
	east[0].WaitHealthy()
}

func TestRestoredMemberNeverServesBesideTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	live, restored, file := c.Nodes[:2], c.Nodes[2], filepath.Join(t.TempDir(), "bus.backup")
	expect(t, live[0].Run("backup", file), 0)
	expect(t, live[0].Run("send", "orders", "later"), 0)
	original := clusterOf(t, live[0])
	wipe(t, restored)
	expect(t, harness.Run(t, nil, "restore", file, "--data", restored.Dir), 0)
	restored.Start()
	expectNeverToServe(t, restored, original)

	// It waits for what is left of the cluster to stop. From then on this is an ordinary restore.
	live[1].Kill()
	live[0].WaitStatus("/health", http.StatusServiceUnavailable)
	keepThisSide(t, restored)
	restored.Start()
	awaitRefusal(t, restored, "stop what is left")
	live[0].Kill()
	restored.WaitHealthy()

	// What is left of a cluster and cannot serve is no reason to stop the one that replaced it.
	live[0].Start()
	live[0].Process().WaitOutput("another cluster")
	expect(t, restored.Run("send", "orders", "stray"), 0)

	live[1].Start()
	expect(t, restored.Process().Result(), 1, original, "Nothing was deleted")
	expect(t, harness.Run(t, nil, "export", "--data", restored.Dir), 0, "stray")
	wipe(t, restored)
	restored.Start()
	awaitMembers(t, live[0], 3)
	expect(t, restored.Run("peek", "orders"), 0, "later")
}

func TestOneBackupRestoredOnEveryMachineServesOnce(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, Entities: entities})
	first, second, file := c.Nodes[0], c.Nodes[1], filepath.Join(t.TempDir(), "bus.backup")
	expect(t, first.Run("backup", file), 0)
	wipe(t, c.Nodes...)
	for _, n := range c.Nodes {
		expect(t, harness.Run(t, nil, "restore", file, "--data", n.Dir), 0)
	}
	first.Restart()
	second.Start()
	expectNeverToServe(t, second, clusterOf(t, first))

	// If each comes up while the other is away, one gives way when they meet.
	first.Kill()
	keepThisSide(t, second)
	second.Restart()
	first.Start()
	var stopped, left *harness.Node
	select {
	case <-first.Process().Done():
		stopped, left = first, second
	case <-second.Process().Done():
		stopped, left = second, first
	case <-harness.Context(t).Done():
		t.Fatal("both clusters go on")
	}
	expect(t, stopped.Process().Result(), 1, "Nothing was deleted")
	left.WaitHealthy()
}
