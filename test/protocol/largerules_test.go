package protocol

import (
	"fmt"
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestAListingOfLargeRulesIsBounded(t *testing.T) {
	t.Parallel()
	const subscription = "t/Subscriptions/s"
	_, node := startNode(t, harness.Entities(`"Topics": [{"Name": "t", "Subscriptions": [{"Name": "s"}]}]`))
	conn, long := node.AMQP(), strings.Repeat("x", 30_000)
	description := map[string]any{"correlation-filter": map[string]any{"properties": map[string]any{"a": long, "b": long}}}
	for i := range 150 {
		manage(t, conn, subscription, "add-rule", map[string]any{"rule-name": fmt.Sprint("r", i), "rule-description": description}, 200)
	}
	page := manage(t, conn, subscription, "enumerate-rules", map[string]any{"skip": int32(0), "top": int32(100)}, 200)
	if count := len(page["rules"].([]any)); count != 100 {
		t.Errorf("a page of 100 has %d rules", count)
	}
	all := map[string]any{"skip": int32(0), "top": int32(1000)}
	reply, status := call(t, conn, subscription+"/$management", map[string]any{"operation": "com.microsoft:enumerate-rules"}, all)
	if text := fmt.Sprint(reply.ApplicationProperties["statusDescription"]); status == 200 || !strings.Contains(text, "Ask for fewer") {
		t.Errorf("a listing of 9 MB got status %d: %s", status, text)
	}
}
