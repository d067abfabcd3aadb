package access

import (
	"strings"
	"testing"

	"raftbus/test/harness"
)

func TestKeysAreOffOnlyWhileSomeoneOwnsTheNamespace(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "monitor")
	node := c.Nodes[0]
	run(t, node, "role", "grant", "owner", "--issuer", "test", "--principal", "app", "--scope", "idle")
	expectFailure(t, node.Run("key", "disable", "--yes"), "role owner")
	run(t, node, "role", "grant", "owner", "--issuer", "test", "--principal", "app")
	run(t, node, "key", "disable", "--yes")

	asOwner := func(args string) harness.Result {
		return runWith(t, node, "RAFTBUS_TOKEN="+issuer.Token("app", nil), strings.Fields(args)...)
	}
	const resign = "role revoke owner --issuer test --principal app"
	expectFailure(t, asOwner(resign), "role owner")
	expectFailure(t, asOwner("issuer delete test --yes"), "role owner")
	for _, args := range []string{"role grant owner --issuer test --group admins", resign} {
		if result := asOwner(args); result.Code != 0 {
			t.Errorf("%s: %s", args, result.Stderr)
		}
	}
}

func TestUpdatingAKeyKeepsWhatIsLeftOutAndSaysWhereItCounts(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	createKey(t, node, "team", "--rights", "send", "--scope", "team-a/*")
	for _, step := range [][2]string{{"--scope=team-b/*", "Send on team-b/*"}, {"--rights=listen", "Listen on team-b/*"}} {
		if said := run(t, node, "key", "update", "team", step[0]); !strings.Contains(said, step[1]) {
			t.Errorf("%s gave %q", step[0], said)
		}
	}
	expectFailure(t, node.Run("key", "update", "team"), "rights")
}

func TestWhatCouldNeverTakeEffectIsRefused(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "sender")
	node := c.Nodes[0]
	grant := func(scope string) harness.Result {
		return node.Run("role", "grant", "sender", "--issuer", "test", "--principal", "app", "--scope", scope)
	}
	for _, scope := range []string{"orders,invoices", "orders ", "'team-a/*", "team-?*", "events/subscriptions", "events/subscriptions/audit/rules/red"} {
		expectFailure(t, grant(scope), "is not valid")
	}
	for _, scope := range []string{"$temp-*", "Shop.Orders~v1_eu", "subscriptions", "events/subscriptions/a$b"} {
		if result := grant(scope); result.Code != 0 {
			t.Errorf("%s: %s", scope, result.Stderr)
		}
	}

	// Entra ID's tokens of version 1 would fit both issuers.
	keys := " --jwks-file " + harness.WriteFile(t, "keys.json", issuer.Keys())
	create := func(args string) harness.Result { return node.Run(strings.Fields("issuer create " + args + keys)...) }
	trustEntra(t, node, issuer)
	expectFailure(t, create("second --url https://sts.windows.net/"+tenant+"/"), "already has")
	if result := create("first --url https://sts.windows.net/" + otherTenant + "/"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	expectFailure(t, create("second --entra-tenant "+otherTenant), "already has")
}
