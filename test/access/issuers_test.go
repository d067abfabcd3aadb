package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

const (
	tenant      = "11111111-2222-3333-4444-555555555555"
	otherTenant = "99999999-2222-3333-4444-555555555555"
	objectID    = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
)

// trustEntra returns a maker of Entra ID's tokens of version 1. The keys are in a file, so no node looks for Microsoft.
func trustEntra(t *testing.T, node *harness.Node, signer *harness.Issuer) func(harness.Claims) string {
	run(t, node, "issuer", "create", "entra", "--entra-tenant", tenant, "--jwks-file", harness.WriteFile(t, "keys.json", signer.Keys()))
	return func(changes harness.Claims) string {
		claims := harness.Claims{"iss": "https://sts.windows.net/" + tenant + "/", "tid": tenant, "oid": objectID, "aud": "https://servicebus.azure.net/"}
		maps.Copy(claims, changes)
		return signer.Token("pairwise", claims)
	}
}

// trusting starts a cluster with the queue idle, and an issuer called test whose principal app has a role.
func trusting(t *testing.T, nodes int, role string) (*harness.Cluster, *harness.Issuer) {
	c, issuer := harness.Start(t, harness.Options{Nodes: nodes, Entities: harness.Queues("idle")}), harness.NewIssuer(t)
	run(t, c.Nodes[0], "issuer", "create", "test", "--url", issuer.URL)
	run(t, c.Nodes[0], "role", "grant", role, "--issuer", "test", "--principal", "app")
	return c, issuer
}

func signIn(t *testing.T, node *harness.Node, token string) error {
	return fetch(t.Context(), node, http.MethodGet, "/$api/whoami", "", http.Header{"Authorization": {token}})
}

func expectRefusal(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, errRefused) {
		t.Errorf("%s: got %v, want a refusal", what, err)
	}
}

// runWith runs a command whose connection string has no key.
func runWith(t *testing.T, node *harness.Node, variable string, args ...string) harness.Result {
	return harness.Run(t, []string{"RAFTBUS_CONNECTION_STRING=Endpoint=sb://" + node.Addr + ";UseDevelopmentEmulator=true", variable}, args...)
}

func expectFailure(t *testing.T, result harness.Result, words string) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stderr, words) {
		t.Errorf("got status %d and %q, want a failure with %q", result.Code, result.Stderr, words)
	}
}

func TestKindsOfIssuer(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
	issuer := harness.NewTLSIssuer(t)
	entra := trustEntra(t, node, issuer)
	run(t, node, "role", "grant", "sender", "--issuer", "Entra", "--principal", strings.ToUpper(objectID))
	harness.Must(t, signIn(t, node, entra(nil)))
	harness.Must(t, signIn(t, node, entra(harness.Claims{"iss": "https://login.microsoftonline.com/" + tenant + "/v2.0", "aud": "80a10ef9-8168-493d-abf9-3297c4ef6e3c"})))

	created := node.Run("issuer", "create", "own", "--url", issuer.URL, "--audience", "bus", "--principal-claim", "azp")
	if created.Code != 0 || !strings.Contains(created.Stderr, "certificate") {
		t.Errorf("an issuer whose CA is unknown gave %+v", created)
	}
	run(t, node, "role", "grant", "sender", "--issuer", "own", "--principal", "shop")
	token := func() string {
		return issuer.Token("f00d", harness.Claims{"azp": "shop", "aud": []string{"account", "bus"}})
	}
	if err := signIn(t, node, token()); !strings.Contains(fmt.Sprint(err), "status 503") {
		t.Errorf("a token whose keys cannot be fetched gave %v", err)
	}
	run(t, node, "issuer", "update", "own", "--ca-file", harness.WriteFile(t, "ca.pem", issuer.CA()))
	harness.Must(t, signIn(t, node, token()))
	expectRefusal(t, "the default audience", signIn(t, node, issuer.Token("f00d", harness.Claims{"azp": "shop"})))

	issuer.Rotate()
	harness.Must(t, signIn(t, node, token()))
	expectRefusal(t, "a key that the file lacks", signIn(t, node, entra(nil)))
	run(t, node, "issuer", "update", "entra", "--jwks-file", harness.WriteFile(t, "keys.json", issuer.Keys()))
	harness.Must(t, signIn(t, node, entra(nil)))

	secret := harness.WriteFile(t, "secret.json", `{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}`)
	for args, words := range map[string]string{
		"issuer create bad --url http://bus.invalid --jwks-file " + secret:  "must start with https",
		"issuer create bad --url https://bus.invalid --jwks-file " + secret: "private key or a secret",
		"issuer create bad --entra-tenant common --jwks-file " + secret:     "GUID",
		"issuer create twin --url " + issuer.URL:                            "already has that URL",
		"role grant owner --issuer typo --principal a":                      "could not be found",
		"role grant admin --issuer own --principal a":                       "not one of",
		"role grant owner --issuer own --principal a --scope=":              "leave it out",
		"role grant owner --issuer own --principal a --scope team-a/":       "ends in a star",
		"role revoke sender --issuer own --principal shop --scope orders":   "nothing was revoked",
		"key update RootManageSharedAccessKey --rights manage --scope a":    "takes no scope",
	} {
		expectFailure(t, node.Run(strings.Fields(args)...), words)
	}
}

func TestAnIssuerIsAskedLittleAndMayBeDown(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 3, "sender")
	node, old := c.Nodes[0], issuer.Token("app", nil)
	harness.Eventually(t, "every node to fetch the keys unasked", func() error {
		if issuer.Fetches.Load() < 3 {
			return errors.New("too few fetches")
		}
		return nil
	})
	issuer.Down.Store(true)
	for _, node := range c.Nodes {
		harness.Must(t, signIn(t, node, old))
	}
	expectRefusal(t, "an unknown key while the issuer is down", signIn(t, node, issuer.TokenWithKeyID("app", "unknown")))
	harness.Must(t, signIn(t, node, old))

	// The nodes write a little by themselves just after they start.
	harness.Eventually(t, "sign-ins that write nothing", func() error {
		before := node.Metric("raftbus_applied_index")
		for range 20 {
			conn, err := dial(t.Context(), node)
			harness.Must(t, err)
			harness.Must(t, errors.Join(conn.putToken(t.Context(), "idle", old), conn.putToken(t.Context(), "idle/$management", old), conn.conn.Close(), signIn(t, node, old)))
		}
		if written := node.Metric("raftbus_applied_index") - before; written > 0 {
			return fmt.Errorf("60 made %v entries", written)
		}
		return nil
	})

	issuer.Down.Store(false)
	fetches, began := issuer.Fetches.Load(), time.Now()
	for i := range 60 {
		expectRefusal(t, "an unknown key", signIn(t, node, issuer.TokenWithKeyID("app", fmt.Sprint(i))))
	}
	if more, most := issuer.Fetches.Load()-fetches, 4+int64(time.Since(began)/(3*time.Second)); more > most {
		t.Errorf("60 unknown keys caused %d fetches, want at most %d", more, most)
	}

	issuer.Rotate()
	harness.Must(t, signIn(t, c.Nodes[1], issuer.Token("app", nil)))
	expectRefusal(t, "a withdrawn key", signIn(t, c.Nodes[1], old))
}

func TestExpiryAndRevocationEndAPrincipalsLinks(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 3, "receiver")
	node, lasting := c.Nodes[0], func() string { return issuer.Token("app", nil) }
	onEveryNode(t, c, func() string {
		return issuer.Token("app", harness.Claims{"exp": time.Now().Add(2 * time.Second).Unix()})
	})()

	awaitEnd := onEveryNode(t, c, lasting)
	if listed := run(t, node, "connections"); !strings.Contains(listed, "test:app") {
		t.Errorf("the connections do not name the principal:\n%s", listed)
	}
	run(t, node, "role", "revoke", "receiver", "--issuer", "test", "--principal", "app")
	awaitEnd()

	run(t, node, "role", "grant", "receiver", "--issuer", "test", "--principal", "app", "--scope", "idle")
	awaitEnd = onEveryNode(t, c, lasting)
	run(t, node, "issuer", "delete", "test", "--yes")
	awaitEnd()
	run(t, node, "issuer", "create", "test", "--url", issuer.URL)
	expectRefusal(t, "a role of the deleted issuer", signIn(t, node, lasting()))
	expectLog(t, node, `action="sign-in failed" principal=test:app `)
}

func TestKeysCanBeOffAndTheSecretLeadsBack(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "owner")
	node, token := c.Nodes[0], issuer.Token("app", nil)
	ofEntity := createKey(t, node, "reader", "--entity", "idle", "--rights", "listen")
	awaitEnd := onEveryNode(t, c, func() string { return sign(ofEntity, "idle", time.Hour) })
	run(t, node, "key", "disable", "--yes")
	awaitEnd()
	expectFailure(t, node.Run("queue", "list"), "keys are disabled")

	asOwner := func(args ...string) {
		t.Helper()
		if result := runWith(t, node, "RAFTBUS_TOKEN_FILE="+harness.WriteFile(t, "token", token+"\n"), args...); result.Code != 0 {
			t.Fatalf("%q: %s", args, result.Stderr)
		}
	}
	asOwner("queue", "create", "made")
	asOwner("entities", "export")
	expectLog(t, node, `action=create target=made principal=test:app `)
	// A token in the wrong field must not reach the log either.
	if _, err := amqp.Dial(t.Context(), "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(token, "$jwt")}); err == nil {
		t.Error("a token was taken as a user")
	}

	// All of it comes back from a backup.
	backup, original := filepath.Join(t.TempDir(), "backup"), node
	asOwner("backup", backup)
	original.Stop()
	c = harness.New(t, harness.Options{Nodes: 1, Key: c.Key})
	node = c.Nodes[0]
	if result := harness.Run(t, nil, "restore", backup, "--data", node.Dir); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	c.StartAll()
	asOwner("send", "made", "hello")
	expectFailure(t, node.Run("queue", "list"), "keys are disabled")
	if result := runWith(t, node, "RAFTBUS_CLUSTER_SECRET="+c.Secret, "key", "enable"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	run(t, node, "queue", "list")

	node.Stop()
	payload := strings.Split(token, ".")[1][:40]
	if strings.Contains(original.Log()+node.Log(), payload) {
		t.Error("the log has the token")
	}
	if path := fileWith(t, original.Dir, payload); path != "" {
		t.Errorf("%s has the token", path)
	}
}

func TestListingsShowWhatTheScopeCovers(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Entities(`
		"Queues": [{"Name": "a"}, {"Name": "team-a/one"}, {"Name": "Team-A/two"}, {"Name": "team-ab"}, {"Name": "team-b/one"}],
		"Topics": [{"Name": "events", "Subscriptions": [{"Name": "audit"}, {"Name": "billing"}]}]`)}).Nodes[0]
	secret := createKey(t, node, "own", "--entity", "team-a/one", "--rights", "send").PrimaryKey
	get := func(key api.Key, path string) string {
		request, err := http.NewRequest(http.MethodGet, "http://"+node.Addr+path, nil)
		harness.Must(t, err)
		// SDKs sign for the request's own URL.
		resource, _, _ := strings.Cut(path[1:], "?")
		if strings.HasPrefix(path, api.Prefix) {
			resource = ""
		}
		request.Header.Set("Authorization", sign(key, resource, time.Hour))
		status, body, err := harness.Fetch(request)
		harness.Must(t, errors.Join(err, outcomeOfStatus(status, body)))
		return body
	}
	team := createKey(t, node, "team", "--rights", "manage", "--scope", "team-a/*")
	billing := createKey(t, node, "billing", "--rights", "monitor", "--scope", "events/subscriptions/billing")
	for _, test := range []struct {
		key        api.Key
		path, want string
	}{
		{team, "/$Resources/Queues?", "team-a/one team-a/two"},
		{team, "/$Resources/Queues?$skip=1&$top=1", "team-a/two"},
		{team, "/$Resources/Queues?$top=1", "team-a/one"},
		{team, "/$Resources/Topics?", ""},
		{billing, "/events/Subscriptions?", "billing"},
		{billing, "/$Resources/Topics?", ""},
	} {
		var titles []string
		for _, match := range regexp.MustCompile(`<title[^>]*>([^<]*)`).FindAllStringSubmatch(get(test.key, test.path+"&api-version=2021-05"), -1)[1:] {
			titles = append(titles, match[1])
		}
		if got := strings.Join(titles, " "); got != test.want {
			t.Errorf("%s with %s lists %q, want %q", test.path, test.key.Name, got, test.want)
		}
	}
	var page api.EntityPage
	harness.Must(t, json.Unmarshal([]byte(get(team, "/$api/entities")), &page))
	if page.Total != 2 || slices.ContainsFunc(page.Entities, func(e api.Entity) bool { return !strings.EqualFold(e.Path[:7], "team-a/") }) {
		t.Errorf("the JSON API lists %+v", page)
	}

	watcher := createKey(t, node, "watcher", "--rights", "monitor")
	for _, path := range []string{"/team-a/one?api-version=2021-05", "/$Resources/Queues?api-version=2021-05"} {
		if !strings.Contains(get(team, path), secret) || strings.Contains(get(watcher, path), secret) {
			t.Errorf("%s must show an entity's key to its owner, and not to a monitor", path)
		}
	}
}

func TestIdentityWaitsForTheUpgradeToBeFinalized(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Unfinalized: true}).Nodes[0]
	for _, args := range []string{
		"issuer create test --url " + harness.NewIssuer(t).URL, "key create a --rights send --scope a", "key create a --rights monitor", "key disable --yes",
	} {
		expectFailure(t, node.Run(strings.Fields(args)...), "upgrade finalize")
	}
	createKey(t, node, "a", "--rights", "send")
}
