package admin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestEntitiesFileAtStartUp(t *testing.T) {
	t.Parallel()
	const orders = `{"Name": "orders", "Properties": {"MaxDeliveryCount": %d, "Colour": "red"}}`
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Entities(fmt.Sprintf(`"Queues": [`+orders+`, {"Name": "old"}]`, 3))})
	node, ctx := c.Nodes[0], harness.Context(t)
	exists := func(name string) bool { return must(node.Admin().GetQueue(ctx, name, nil))(t) != nil }
	logged := func(words string) {
		t.Helper()
		if !strings.Contains(node.Log(), words) {
			t.Errorf("the log does not have %q", words)
		}
	}
	useFile := func(queues string) {
		node.Flags = []string{"--entities", harness.WriteFile(t, "entities.json", harness.Entities(`"Queues": [`+queues+`]`))}
	}
	logged("Properties.Colour: unknown key")

	must(node.Admin().DeleteQueue(ctx, "old", nil))(t)
	node.Restart()
	same(t, "a deleted queue is back after a restart", exists("old"), false)

	for queues, fault := range map[string]string{
		`{"Name": "early"}, {"Name": "bad", "Properties": {"LockDuration": "soon"}}`: "LockDuration",
		`{"Name": "early"}, {"Name": "bad", "Properties": {"ForwardTo": "nowhere"}}`: "ForwardTo",
	} {
		useFile(queues)
		node.Kill()
		node.Start()
		same(t, "exit status", node.Process().Result().Code, 1)
		logged(fault)
	}

	useFile(fmt.Sprintf(orders+`, {"Name": "new"}`, 5))
	node.Restart()
	same(t, "queues", []bool{exists("early"), exists("new")}, []bool{false, true})
	same(t, "a setting that differs", *must(node.Admin().GetQueue(ctx, "orders", nil))(t).MaxDeliveryCount, int32(3))
	logged("MaxDeliveryCount 3 -> 5")
}

func TestALargeFileIsAppliedBeforeNodesAreHealthy(t *testing.T) {
	t.Parallel()
	names := make([]string, 10_000)
	for i := range names {
		names[i] = fmt.Sprintf("q%05d", i)
	}
	c := harness.Start(t, harness.Options{Entities: harness.Queues(names...)})
	feed := newCaller(t, c.Nodes[0], harness.KeyName, c.Key).expect(http.StatusOK, "GET /$Resources/Queues?$skip=8500&$top=2000", "").body
	same(t, "the last queues", strings.Count(feed, "<entry>"), 1500)
}
