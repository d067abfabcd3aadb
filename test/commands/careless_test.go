package commands

import (
	"net/http"
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestSlipsOfAProgramDestroyNothing(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	s, ctx := shellOf(t, node), harness.Context(t)
	s.ok("queue create q")
	s.ok("send q kept")

	// In JavaScript a key that the answer lacks drops out of the next request, which would then purge everything.
	var found map[string]any
	harness.Must(t, node.Call(ctx, http.MethodPost, "sweep?path=q", map[string]any{"action": "purge", "dryRun": true, "where": "1 = 0"}, &found))
	if err := node.Call(ctx, http.MethodPost, "sweep?path=q", map[string]any{"action": "purge", "selection": found["selection"]}, nil); err == nil {
		t.Error("a purge took the selection of a dry run that had found nothing")
	}

	file := []byte(`{"UserConfig": {"Namespaces": [{"Queues": [{"Name": "q", "Properties": {"Status": "Disabled"}}]}]}}`)
	for _, misspelt := range []string{"dryrun=true", "dry-run=true", "riskdigest=0"} {
		if err := node.Call(ctx, http.MethodPost, "apply?"+misspelt, file, nil); err == nil || !strings.Contains(err.Error(), "has no parameter") {
			t.Errorf("apply?%s: got %v", misspelt, err)
		}
	}
	equal(t, "left", s.bodies("peek q"), "kept")
}
