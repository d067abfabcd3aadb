package access

import (
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestTheOwnerOfAPrefixAppliesAFileWithinIt(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "monitor")
	node := c.Nodes[0]
	run(t, node, "role", "grant", "owner", "--issuer", "test", "--principal", "app", "--scope", "team-a/*")
	apply := func(entities string, flags ...string) harness.Result {
		file := harness.WriteFile(t, "entities.json", harness.Entities(entities))
		return runWith(t, node, "RAFTBUS_TOKEN="+issuer.Token("app", nil), append([]string{"apply", file}, flags...)...)
	}
	before := run(t, node, "entities", "export")
	for entities, outside := range map[string]string{
		`"Queues": [{"Name": "team-a/in"}, {"Name": "idle"}]`:                                                                            "idle",
		`"Queues": [{"Name": "team-a/in", "Properties": {"ForwardTo": "sb://team-a/idle"}}]`:                                             "idle",
		`"Topics": [{"Name": "team-a/t", "Subscriptions": [{"Name": "s", "Properties": {"ForwardDeadLetteredMessagesTo": "missing"}}]}]`: "missing",
	} {
		for _, flag := range []string{"--dry-run", "--yes"} {
			expectFailure(t, apply(entities, flag), "Resource: '"+outside+"'")
		}
	}
	expectFailure(t, apply(`"Queues": [{"Name": "team-a/in"}]`+strings.Repeat(" ", 2<<20)), "exceeds the limit")
	if after := run(t, node, "entities", "export"); after != before {
		t.Fatalf("refused files changed the entities to %s", after)
	}
	if result := apply(`"Queues": [{"Name": "Team-A/in"}],
		"Topics": [{"Name": "team-a/t", "Subscriptions": [{"Name": "s", "Properties": {"ForwardTo": "team-a/in"}}]}]`); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	run(t, node, "queue", "show", "team-a/in")
}
