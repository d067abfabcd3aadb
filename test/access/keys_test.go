package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/broker/sas"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

func openReceiver(t *testing.T, node *harness.Node, token string) (*amqp.Receiver, error) {
	ctx := harness.Context(t)
	c, err := dial(ctx, node)
	harness.Must(t, err)
	t.Cleanup(func() { _ = c.conn.Close() })
	if err := c.putToken(ctx, "idle", token); err != nil {
		return nil, err
	}
	return c.NewReceiver(ctx, "idle", nil)
}

// onEveryNode opens a receiver on each node, and returns a function that waits for all to be cut off.
func onEveryNode(t *testing.T, c *harness.Cluster, token func() string) (awaitEnd func()) {
	receivers := make([]*amqp.Receiver, len(c.Nodes))
	for i, node := range c.Nodes {
		// A short-lived token may run out before its link is open.
		harness.Eventually(t, "a receiver", func() (err error) {
			receivers[i], err = openReceiver(t, node, token())
			return err
		})
	}
	return func() {
		t.Helper()
		for i, receiver := range receivers {
			if _, err := receiver.Receive(harness.Context(t), nil); !errors.Is(outcomeOfAMQP(err), errRefused) {
				t.Fatalf("the link on %s ended with %v", c.Nodes[i].Name, err)
			}
		}
	}
}

func expectLog(t *testing.T, node *harness.Node, pattern string) {
	t.Helper()
	harness.Eventually(t, "a line in the log", func() error {
		if !regexp.MustCompile(pattern).MatchString(node.Log()) {
			return fmt.Errorf("nothing matches %s", pattern)
		}
		return nil
	})
}

func TestLinksEndWithTheirKey(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: harness.Queues("idle")})
	node := c.Nodes[0]
	secrets := []string{c.Key, c.Secret, sas.OperatorKey(c.Secret)}

	kept := createKey(t, node, "kept", "--rights", "listen")
	bystander, err := openReceiver(t, node, sas.Sign("sb://localhost/", kept.Name, kept.SecondaryKey, time.Now().Add(time.Hour)))
	harness.Must(t, err)
	expiry := onEveryNode(t, c, func() string { return sign(kept, "", 3*time.Second) })
	for _, revocation := range []struct {
		key     api.Key
		command string
	}{
		{kept, "key regenerate kept --yes"},
		{createKey(t, node, "deleted", "--rights", "listen"), "key delete deleted --yes"},
		{createKey(t, node, "narrowed", "--rights", "listen"), "key update narrowed --rights send"},
		{createKey(t, node, "own", "--rights", "listen", "--entity", "idle"), "key delete own --entity idle --yes"},
	} {
		awaitEnd := onEveryNode(t, c, func() string { return sign(revocation.key, "", time.Hour) })
		if expiry != nil {
			expiry()
			expiry = nil
		}
		run(t, node, strings.Fields(revocation.command)...)
		awaitEnd()
		if _, err := openReceiver(t, c.Nodes[2], sign(revocation.key, "", time.Hour)); !errors.Is(outcomeOfAMQP(err), errRefused) {
			t.Fatalf("after %s, a new link got %v", revocation.command, err)
		}
		secrets = append(secrets, revocation.key.PrimaryKey, revocation.key.SecondaryKey)
	}
	run(t, node, "send", "idle", "x")
	_, err = bystander.Receive(harness.Context(t), nil)
	harness.Must(t, err)

	run(t, node, "queue", "create", "audited")
	run(t, node, "send", "audited/$deadletterqueue", "x", "--direct")
	run(t, node, "redrive", "audited")
	run(t, node, "purge", "audited", "--yes")
	for _, action := range []string{"create target=audited", "redrive target=audited", "purge target=audited", `"delete key"`, `"update key"`} {
		expectLog(t, node, `audit.* action=`+action+`.* rule=`+harness.KeyName+` address=127\.0\.0\.1:`)
	}
	expectLog(t, c.Nodes[2], `action="sign-in failed" rule=deleted address=127\.0\.0\.1:`)
	for _, node := range c.Nodes {
		shown := node.Log() + node.Metrics() + run(t, node, "key", "list", "--json") + run(t, node, "queue", "show", "idle", "--json")
		for i, secret := range secrets {
			if strings.Contains(shown, secret) {
				t.Errorf("%s shows secret %d", node.Name, i)
			}
		}
	}
}

func TestSendViaNeedsTheRightOnBothEntities(t *testing.T) {
	t.Parallel()
	node, ctx := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("relay", "orders")}).Nodes[0], harness.Context(t)
	open := func(keys ...api.Key) (*amqp.Sender, error) {
		c, err := dial(ctx, node)
		harness.Must(t, err)
		t.Cleanup(func() { _ = c.conn.Close() })
		for _, key := range keys {
			harness.Must(t, c.putToken(ctx, key.Entity, sign(key, key.Entity, time.Hour)))
		}
		return c.senderVia(ctx, "relay", "orders")
	}
	for _, revoked := range []string{"relay", "orders"} {
		name := "until-" + revoked
		keys := []api.Key{createKey(t, node, name, "--rights", "send", "--entity", "relay"), createKey(t, node, name, "--rights", "send", "--entity", "orders")}
		for _, key := range keys {
			if _, err := open(key); !errors.Is(outcomeOfAMQP(err), errRefused) {
				t.Fatalf("with the right on %s alone: %v", key.Entity, err)
			}
		}
		sender, err := open(keys...)
		harness.Must(t, err)
		harness.Must(t, sender.Send(ctx, amqp.NewMessage([]byte("x")), nil))
		run(t, node, "key", "delete", name, "--entity", revoked, "--yes")
		if err := sender.Send(ctx, amqp.NewMessage([]byte("x")), nil); !errors.Is(outcomeOfAMQP(err), errRefused) {
			t.Fatalf("after the key of %s was deleted: %v", revoked, err)
		}
	}
}

func TestEntityRulesAndTheRootKey(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("orders", "other")})
	node, ctx := c.Nodes[0], harness.Context(t)
	expect := func(code int, variable string, line string) string {
		t.Helper()
		result := harness.Run(t, strings.Fields(variable), strings.Fields(line)...)
		if result.Code != code {
			t.Fatalf("%s: status %d, want %d: %s", line, result.Code, code, result.Stderr)
		}
		return result.Stdout
	}

	var printed struct{ PrimaryConnectionString string }
	harness.Must(t, json.Unmarshal([]byte(run(t, node, "key", "create", "owner", "--entity", "orders", "--rights", "manage", "--json")), &printed))
	owner := "RAFTBUS_CONNECTION_STRING=" + printed.PrimaryConnectionString
	expect(0, owner, "send orders x")
	expect(0, owner, "purge orders --yes")
	expect(0, owner, "queue update orders --retry-backoff 2s..1m --lock-duration 1h")
	for _, line := range []string{"send other x", "queue update orders --forward-to other", "queue list", "key list", "key create more --rights send"} {
		expect(1, owner, line)
	}

	// The SDK knows none of raftbus's own settings.
	sdk := node.Admin()
	queue, err := sdk.GetQueue(ctx, "orders", nil)
	harness.Must(t, err)
	queue.MaxDeliveryCount = new(int32(4))
	_, err = sdk.UpdateQueue(ctx, "orders", queue.QueueProperties, nil)
	harness.Must(t, err)
	run(t, node, "topic", "create", "events", "--unmatched", "dead-letter")
	topic, err := sdk.GetTopic(ctx, "events", nil)
	harness.Must(t, err)
	_, err = sdk.UpdateTopic(ctx, "events", topic.TopicProperties, nil)
	harness.Must(t, err)
	var orders, events api.Entity
	harness.Must(t, node.Call(ctx, http.MethodGet, "entity?path=orders", nil, &orders))
	harness.Must(t, node.Call(ctx, http.MethodGet, "entity?path=events", nil, &events))
	s := orders.Settings
	if got := fmt.Sprintln(s["MaxDeliveryCount"], s["RetryBackoffMin"], s["RetryBackoffMax"], s["LockDuration"], events.Settings["Unmatched"]); got != "4 PT2S PT1M PT1H dead-letter\n" {
		t.Fatalf("after the SDK's updates: %s", got)
	}
	expect(0, owner, "send orders x")

	keyless := "RAFTBUS_CONNECTION_STRING=Endpoint=sb://" + node.Addr + ";UseDevelopmentEmulator=true RAFTBUS_CLUSTER_SECRET="
	expect(1, keyless+strings.Repeat("x", 32), "key reset-root --yes")
	harness.Must(t, json.Unmarshal([]byte(expect(0, keyless+c.Secret, "key reset-root --yes --json")), &printed))
	expect(1, "RAFTBUS_CONNECTION_STRING="+node.ConnectionString(), "queue list")
	node.Restart()
	expectLog(t, node, "RAFTBUS_KEY differs")
	expect(0, "RAFTBUS_CONNECTION_STRING="+printed.PrimaryConnectionString, "queue list")
	if strings.Contains(node.Log(), c.Key) {
		t.Error("the log shows the key that differs")
	}
}
