package split

import (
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

	wipe(t, slip)
	harness.Must(t, os.Rename(leftover, slip.Dir))
	slip.Start()
	expectNeverToServe(t, slip, inUse)
	expect(t, live.Run("send", "orders", "later"), 0)
}
