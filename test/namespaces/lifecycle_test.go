//go:build namespaces

package namespaces

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"raftbus/test/harness"
)

// mustSucceed returns a command's standard output.
func mustSucceed(t *testing.T, result harness.Result) string {
	t.Helper()
	if result.Code != 0 {
		t.Fatalf("the command failed: %+v", result)
	}
	return result.Stdout
}

func mustRefuse(t *testing.T, result harness.Result, reason string) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stderr, reason) {
		t.Errorf("wanted a refusal with %q, and got %+v", reason, result)
	}
}

// foldersOf has a node's folders of every namespace that has had the name.
func foldersOf(n *harness.Node, namespace string) []string {
	folders, _ := filepath.Glob(filepath.Join(n.Dir, "namespaces", namespace+"-*"))
	return folders
}

func waitErased(t *testing.T, n *harness.Node, namespace string) {
	t.Helper()
	harness.Eventually(t, n.Name+" to erase its copy of "+namespace, func() error {
		if left := foldersOf(n, namespace); len(left) > 0 {
			return fmt.Errorf("it has %v", left)
		}
		return nil
	})
}

func TestANamespaceIsCreatedAndDeleted(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.CreateNamespace("billing").WaitWhole("n1", "n2", "n3")
	mustRefuse(t, c.Nodes[1].Run("namespace", "create", "billing"), "raftbus namespace key billing")
	mustSucceed(t, c.Nodes[2].Run("namespace", "delete", "billing", "--yes"))
	for _, n := range c.Nodes {
		waitErased(t, n, "billing")
	}
}
