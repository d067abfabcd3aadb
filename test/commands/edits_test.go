package commands

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

// TestOneOfRacingEditsWins has many editors start from the same reading, through different nodes.
func TestOneOfRacingEditsWins(t *testing.T) {
	t.Parallel()
	nodes := harness.Start(t, harness.Options{Nodes: 3}).Nodes
	s := shellOf(t, nodes[0])
	s.ok("topic create events")
	s.ok("subscription create events eu")
	const path = "?path=events/Subscriptions/eu"
	read := decoded[api.Rule](s, "rule show events eu $Default")

	winners := func(method, endpoint string, edit func(editor int) any) int32 {
		var won atomic.Int32
		var editing sync.WaitGroup
		for editor := range 12 {
			editing.Go(func() {
				body, _ := json.Marshal(edit(editor))
				switch err := nodes[editor%len(nodes)].Call(harness.Context(t), method, endpoint, body, nil); {
				case err == nil:
					won.Add(1)
				case !strings.Contains(err.Error(), "was changed by another request"):
					t.Error(err)
				}
			})
		}
		editing.Wait()
		return won.Load()
	}
	equal(s, "rules replaced", winners(http.MethodPut, "rule"+path+"&etag="+read.ETag, func(editor int) any {
		return api.Rule{Name: read.Name, SQL: fmt.Sprint("editor = ", editor)}
	}), 1)
	equal(s, "rules deleted", winners(http.MethodDelete, "rule"+path+"&name=$Default&etag="+read.ETag, func(int) any { return nil }), 0)
	equal(s, "settings saved", winners(http.MethodPatch, "entity"+path, func(editor int) any {
		return api.EntityChange{Settings: api.Settings{"MaxDeliveryCount": 20 + editor}, Expected: api.Settings{"MaxDeliveryCount": 10}}
	}), 1)
}
