package access

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/fsm/model"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

const (
	send, listen, manage = model.SendRight, model.ListenRight, model.ManageRight
	subscription         = "events/Subscriptions/audit"
)

type credential struct {
	name, token string
	// scope is what the token was signed for, and rights what it gives on the entities under test.
	scope  string
	rights model.Rights
	// rule and key are for basic authentication.
	rule, key string
}

type operation struct {
	name string
	// needs has the rights of which any one is enough.
	needs model.Rights
	try   func(context.Context, *harness.Node, credential) error
}

// overAMQP offers the token for its own scope and for the entity, and goes on whatever the answer.
func overAMQP(name, entity string, needs model.Rights, try func(context.Context, *connection) error) operation {
	return operation{"AMQP " + name, needs, func(ctx context.Context, node *harness.Node, who credential) error {
		c, err := dial(ctx, node)
		if err != nil {
			return err
		}
		defer c.conn.Close()
		for _, audience := range []string{who.scope, entity} {
			if who.token == "" {
				break
			}
			if err := c.putToken(ctx, audience, who.token); err != nil && !errors.Is(err, errRefused) {
				return err
			}
		}
		return outcomeOfAMQP(try(ctx, c))
	}}
}

func linkOperations() (operations []operation) {
	for _, entity := range []string{"orders", "events"} {
		operations = append(operations, overAMQP("send to "+entity, entity, send, func(ctx context.Context, c *connection) error {
			sender, err := c.NewSender(ctx, entity, nil)
			if err != nil {
				return err
			}
			return sender.Send(ctx, amqp.NewMessage([]byte("x")), nil)
		}))
	}
	operations = append(operations, overAMQP("send via orders", "orders", send, func(ctx context.Context, c *connection) error {
		sender, err := c.senderVia(ctx, "orders", "events")
		if err != nil {
			return err
		}
		return sender.Send(ctx, amqp.NewMessage([]byte("x")), nil)
	}))
	session := []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", 0x13700000C, "s")}
	for entity, options := range map[string]*amqp.ReceiverOptions{
		"orders": {RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(), Credit: -1}, "orders/$DeadLetterQueue": nil, subscription: nil, "carts": {Filters: session},
	} {
		operations = append(operations, overAMQP("receive from "+entity, entity, listen, func(ctx context.Context, c *connection) error {
			_, err := c.NewReceiver(ctx, entity, options)
			return err
		}))
	}
	return operations
}

func managementOperations(lock amqp.UUID) (operations []operation) {
	encoded, _ := amqp.NewMessage([]byte("x")).MarshalBinary()
	body := map[string]any{
		"lock-tokens": []amqp.UUID{lock}, "disposition-status": "completed", "from-sequence-number": int64(1), "message-count": int32(1),
		"sequence-numbers": []int64{1}, "receiver-settle-mode": uint32(1), "messages": []any{map[string]any{"message": encoded}},
		"enqueued-time-utc": time.Now().Add(time.Hour), "last-updated-time": time.Now(), "skip": int32(0), "top": int32(1),
		"session-id": "s", "session-state": []byte("x"),
		"rule-name": "$Default", "rule-description": map[string]any{"sql-filter": map[string]any{"expression": "1=0"}},
	}
	for _, group := range []struct {
		entity string
		needs  model.Rights
		names  string
	}{
		{"orders", send, "schedule-message cancel-scheduled-message"},
		{"orders", listen, "renew-lock peek-message receive-by-sequence-number update-disposition batch-delete-messages"},
		{"carts", listen, "renew-session-lock get-session-state set-session-state get-message-sessions"},
		{subscription, listen, "add-rule remove-rule enumerate-rules"},
	} {
		for name := range strings.FieldsSeq(group.names) {
			operations = append(operations, overAMQP(name, group.entity, group.needs, func(ctx context.Context, c *connection) error {
				return c.request(ctx, group.entity+"/$management", map[string]any{"operation": "com.microsoft:" + name}, body)
			}))
		}
	}
	return operations
}

func entry(description string) string {
	return fmt.Sprintf(`<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">`+
		`<%sDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"/></content></entry>`, description)
}

// overHTTP takes "METHOD PATH". UPDATE is a PUT with If-Match.
func overHTTP(needs model.Rights, request, body string) operation {
	return operation{request, needs, func(ctx context.Context, node *harness.Node, who credential) error {
		method, path, _ := strings.Cut(request, " ")
		header := http.Header{"Authorization": {who.token}}
		if method == "UPDATE" {
			method, header["If-Match"] = http.MethodPut, []string{"*"}
		}
		if path == "/metrics" || strings.HasPrefix(path, "/$api/pprof/") {
			header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(who.rule+":"+who.key)))
		}
		return fetch(ctx, node, method, path, body, header)
	}}
}

func httpOperations(lock amqp.UUID) (operations []operation) {
	const version, message = "?api-version=2021-05", `{"messages":[{"body":"x"}]}`
	add := func(needs model.Rights, body string, requests ...string) {
		for _, request := range requests {
			operations = append(operations, overHTTP(needs, request, body))
		}
	}
	locked := " /orders/messages/1/" + lock.String()
	add(send, "x", "POST /orders/messages", "POST /events/messages")
	add(listen, "", "POST /orders/messages/head?timeout=0", "DELETE /orders/messages/head?timeout=0", "POST"+locked, "PUT"+locked, "DELETE"+locked)

	add(model.AllRights, "", "GET /metrics", "GET /$api/status", "GET /$api/whoami")
	add(model.AllRights, `{"rule":{"sql":"1=1"}}`, "POST /$api/try-rule")
	add(send, message, "POST /$api/messages?path=orders")
	add(listen, "", "GET /$api/messages?path=orders", "GET /$api/sessions?path=carts", "GET /$api/reasons?path=orders")
	add(listen, `{"most":1}`, "POST /$api/receive?path=orders")
	add(listen, `{"lockTokens":["`+base64.StdEncoding.EncodeToString(lock[:])+`"]}`, "POST /$api/settle?path=orders")
	add(manage, message, "POST /$api/place?path=orders")
	add(manage, `{"action":"purge"}`, "POST /$api/sweep?path=orders")
	add(manage, `{"action":"redrive"}`, "POST /$api/sweep?path=orders/$DeadLetterQueue")
	add(manage, harness.Queues("applied"), "POST /$api/apply")
	add(manage, `{"kind":"queue","settings":{"MaxDeliveryCount":2}}`, "POST /$api/entity?path=new", "POST /$api/plan-update?path=orders", "PATCH /$api/entity?path=orders")
	add(manage, `{"name":"$Default","sql":"1=0"}`, "POST /$api/rule?path="+subscription, "PUT /$api/rule?path="+subscription)
	add(manage, `{"rights":["manage"]}`, "POST /$api/key?name=new", "POST /$api/key?path=orders&name=new", "PATCH /$api/key?name=sender")
	add(manage, "", "GET /$api/pprof/heap", "GET /$api/connections", "GET /$api/endpoints", "GET /$api/entities", "GET /$api/entities?path=events", "GET /$api/entity?path=orders",
		"GET /$api/contents?path=orders",
		"GET /$api/keys", "GET /$api/key?name=sender", "DELETE /$api/key?name=sender", "GET /$api/rules?path="+subscription,
		"GET /$api/rule?name=$Default&path="+subscription, "DELETE /$api/rule?name=$Default&path="+subscription, "DELETE /$api/entity?path=carts")

	for _, path := range []string{"$namespaceinfo", "$Resources/Queues", "$Resources/Topics", "events/Subscriptions", subscription + "/Rules"} {
		add(manage, "", "GET /"+path+version)
	}
	for _, target := range [][2]string{{"Rule", subscription + "/Rules/$Default"}, {"Subscription", subscription}, {"Topic", "events"}, {"Queue", "orders"}} {
		path := " /" + target[1]
		add(manage, entry(target[0]), "PUT"+path+"new"+version, "UPDATE"+path+version)
		add(manage, "", "GET"+path+version, "DELETE"+path+version)
	}
	return operations
}

func state(t *testing.T, node *harness.Node) (text string) {
	for _, endpoint := range []string{"entities", "keys", "keys?path=orders", "rules?path=" + subscription, "sessions?path=carts", "messages?path=orders"} {
		var answer json.RawMessage
		harness.Must(t, node.Call(harness.Context(t), http.MethodGet, endpoint, nil, &answer))
		text += string(answer) + "\n"
	}
	return text
}

func TestEveryOperationNeedsItsRight(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Entities(`
		"Queues": [{"Name": "orders", "Properties": {"LockDuration": "PT1H"}}, {"Name": "order"}, {"Name": "carts", "Properties": {"RequiresSession": true}}],
		"Topics": [{"Name": "events", "Subscriptions": [{"Name": "audit"}]}]`)})
	node := c.Nodes[0]
	for _, args := range []string{"orders a", "orders b", "orders/$deadletterqueue c --direct", "carts d --session-id s", "events e"} {
		run(t, node, strings.Fields("send "+args)...)
	}
	var received api.Received
	harness.Must(t, node.Call(harness.Context(t), http.MethodPost, "receive?path=orders", api.Receive{Most: 1}, &received))
	lock := amqp.UUID(received.LockTokens[0])
	operations := slices.Concat(linkOperations(), managementOperations(lock), transactionOperations(lock), httpOperations(lock))

	root, wrong := api.Key{Name: harness.KeyName, PrimaryKey: c.Key}, api.Key{Name: harness.KeyName, PrimaryKey: "wrong"}
	// The other entity's name is a prefix of the one under test.
	foreign := createKey(t, node, "foreign", "--entity", "order", "--rights", "manage")
	credentials := []credential{
		{name: "no key"},
		{name: "a wrong key", token: sign(wrong, "", time.Hour), rule: wrong.Name, key: wrong.PrimaryKey},
		{name: "an expired token", token: sign(root, "", -time.Minute)},
		{name: "a token for another entity", token: sign(root, "order", time.Hour), scope: "order"},
		{name: "another entity's rule", token: sign(foreign, "", time.Hour), scope: "order", rule: "order/foreign", key: foreign.PrimaryKey},
	}
	for name, rights := range map[string]model.Rights{"sender": send, "listener": listen, "both": send | listen} {
		key := createKey(t, node, name, "--rights", strings.Join(rights.Names(), ","))
		credentials = append(credentials, credential{name: name, token: sign(key, "", time.Hour), rights: rights, rule: name, key: key.PrimaryKey})
	}

	before := state(t, node)
	for _, op := range operations {
		for _, who := range credentials {
			if who.rights.Allow(op.needs) {
				continue
			}
			if err := op.try(t.Context(), node, who); !errors.Is(err, errRefused) {
				t.Errorf("%s with %s: got %v, want a refusal", op.name, who.name, err)
			}
		}
	}
	if after := state(t, node); after != before {
		t.Fatalf("refused operations changed the state from\n%s\nto\n%s", before, after)
	}

	// The least right gets each operation past the check, so the refusals were for the right and not for the request.
	credentials = append(credentials, credential{token: sign(root, "", time.Hour), rights: manage, rule: root.Name, key: root.PrimaryKey})
	for _, op := range operations {
		for _, who := range credentials {
			if !who.rights.Allow(op.needs) {
				continue
			}
			if err := op.try(t.Context(), node, who); errors.Is(err, errRefused) {
				t.Errorf("%s was refused with the rights %v", op.name, who.rights.Names())
			}
			break
		}
	}
}
