package split

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"raftbus/test/harness"
)

var (
	entities    = harness.Queues("orders")
	clusterInfo = regexp.MustCompile(`(?m)^raftbus_cluster_info\{cluster_id="(\w+)"\} 1$`)
)

func expect(t *testing.T, result harness.Result, code int, texts ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit status %d, got %+v", code, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stdout+result.Stderr, text) {
			t.Fatalf("want %q in %+v", text, result)
		}
	}
}

func clusterOf(t *testing.T, n *harness.Node) string {
	t.Helper()
	found := clusterInfo.FindStringSubmatch(n.Metrics())
	if found == nil {
		t.Fatalf("the metrics of %s name no cluster", n.Name)
	}
	return found[1]
}

// awaitRefusal waits until /health gives the reason, and fails if the node serves meanwhile.
func awaitRefusal(t *testing.T, n *harness.Node, reason string) {
	t.Helper()
	harness.Eventually(t, n.Name+" to say "+reason, func() error {
		status, body, err := n.Get("/health")
		if status == http.StatusOK {
			t.Fatalf("%s serves", n.Name)
		}
		if !strings.Contains(body, reason) {
			return errors.Join(err, errors.New(body))
		}
		return nil
	})
}

// expectNeverToServe waits for the node to give way to another cluster.
func expectNeverToServe(t *testing.T, n *harness.Node, otherCluster string) {
	t.Helper()
	harness.Eventually(t, n.Name+" to stop", func() error {
		if status, _, _ := n.Get("/health"); status == http.StatusOK {
			t.Fatalf("%s serves", n.Name)
		}
		if n.Running() {
			return errors.New("it is running")
		}
		return nil
	})
	expect(t, n.Process().Result(), 1, otherCluster, "Nothing was deleted")
}

// keepThisSide overrules the stop of nodes that have given way.
func keepThisSide(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	for _, n := range nodes {
		harness.Must(t, os.Remove(filepath.Join(n.Dir, "stopped.txt")))
	}
}

func awaitMembers(t *testing.T, n *harness.Node, count int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " healthy members"), func() error {
		status, err := n.Status()
		whole := len(status.Nodes) == count
		for _, member := range status.Nodes {
			whole = whole && member.Healthy && (member.Voter || member.Role == "replica")
		}
		if !whole {
			return errors.Join(err, fmt.Errorf("%+v", status))
		}
		return nil
	})
}

// awaitCopy waits until a node has all that the source has now, and a snapshot with the keys.
func awaitCopy(t *testing.T, source, n *harness.Node) {
	t.Helper()
	goal := source.Metric("raftbus_applied_index")
	harness.Eventually(t, n.Name+" to catch up", func() error {
		if n.Metric("raftbus_applied_index") < goal || n.Metric("raftbus_snapshot_seconds_count") == 0 {
			return errors.New("it has not")
		}
		return nil
	})
}

func wipe(t *testing.T, nodes ...*harness.Node) {
	t.Helper()
	for _, n := range nodes {
		n.Kill()
	}
	for _, n := range nodes {
		harness.Must(t, os.RemoveAll(n.Dir))
	}
}

func start(nodes ...*harness.Node) {
	for _, n := range nodes {
		n.Start()
	}
}
