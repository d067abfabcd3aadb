package split

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"raftbus/test/harness"
)

func TestOneFolderOfAnEarlierClusterDoesNotStopTheLiveOne(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	live, slip, leftover := c.Nodes[0], c.Nodes[2], filepath.Join(t.TempDir(), "leftover")
	slip.Kill()
	harness.Must(t, os.Rename(slip.Dir, leftover))
	wipe(t, c.Nodes...)
	c.StartAll()
	inUse := clusterOf(t, live)
	expect(t, live.Run("send", "orders", "in use"), 0)

	// At an address that is no member's, it cannot serve and is in nobody's way.
	outsider := c.AddNode()
	outsider.Name = slip.Name
	harness.Must(t, os.CopyFS(outsider.Dir, os.DirFS(leftover)))
	outsider.Start()
	for _, n := range c.Nodes {
		n.Process().WaitOutput("another cluster")
	}
	outsider.WaitStatus("/health", http.StatusServiceUnavailable)
	expect(t, live.Run("send", "orders", "beside it"), 0)
	outsider.Kill()
	awaitMembers(t, live, 3)

	wipe(t, slip)
	harness.Must(t, os.Rename(leftover, slip.Dir))
	slip.Start()
	expectNeverToServe(t, slip, inUse)
	expect(t, slip.Process().Result(), 1, "keep it")
	expect(t, live.Run("send", "orders", "later"), 0)
}

func TestOneRemountedVolumeStopsTheEmptyCluster(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: entities})
	first, volumes := c.Nodes[0], t.TempDir()
	expect(t, first.Run("send", "orders", "original"), 0)
	original := clusterOf(t, first)
	c.KillAll()
	for _, n := range c.Nodes {
		harness.Must(t, os.Rename(n.Dir, filepath.Join(volumes, n.Name)))
	}
	c.StartAll()
	remount := func(n *harness.Node) {
		wipe(t, n)
		harness.Must(t, os.Rename(filepath.Join(volumes, n.Name), n.Dir))
		n.Start()
	}

	remount(first)
	for _, n := range c.Nodes[1:] {
		expect(t, n.Process().Result(), 1, original, "the right volume is mounted")
	}
	for _, n := range c.Nodes[1:] {
		remount(n)
	}
	awaitMembers(t, first, 3)
	first.WaitHealthy()
	expect(t, first.Run("peek", "orders"), 0, "original")
}
