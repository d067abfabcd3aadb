package admin

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

func TestNamesThatFrameworksGenerate(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Unfinalized: true})
	node, ctx := c.Nodes[0], harness.Context(t)
	client, web := node.Admin(), newCaller(t, node, harness.KeyName, c.Key)

	must(client.CreateTopic(ctx, "events", nil))(t)
	must(client.CreateSubscription(ctx, "events", "s", nil))(t)
	_, err := client.CreateQueue(ctx, "orders__", nil)
	refused(t, err, http.StatusBadRequest, "upgrade finalize")
	_, err = client.CreateSubscription(ctx, "events", "a$b", nil)
	refused(t, err, http.StatusBadRequest, "upgrade finalize")
	_, err = client.CreateRule(ctx, "events", "s", &admin.CreateRuleOptions{Name: new("_r")})
	refused(t, err, http.StatusBadRequest, "upgrade finalize")
	applied := node.Run("apply", harness.WriteFile(t, "Config.json", harness.Queues("early", "late-")))
	same(t, applied.Stderr, strings.Contains(applied.Stderr, "upgrade finalize") && must(client.GetQueue(ctx, "early", nil))(t) == nil, true)
	// A date that version 2 keeps as it was written is still taken.
	web.expect(http.StatusCreated, "PUT /events/Subscriptions/s/Rules/date", dotNetRule("dateTime", "2031-03-04T05:06:07.1234567"))
	c.Finalize()

	for _, name := range []string{"MassTransit/Fault--Shop/Order--", "Shop/Order__", "wolverine.response.a__", "_", "-", "--json", "-a/_b-/.c.", "~a$b~"} {
		web.expect(http.StatusCreated, "PUT /"+name+"?api-version=2021-05",
			`<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml"><TopicDescription/></content></entry>`, "User-Agent", dotNetAgent)
		short := name[strings.LastIndexByte(name, '/')+1:]
		subscription := name + "/Subscriptions/" + short
		run(t, node, "subscription", "create", "--", name, short)
		run(t, node, "rule", "create", "--sql", "1=1", "--", name, short, short)
		run(t, node, "send", "--", name, "first")
		web.expect(http.StatusCreated, "POST /"+name+"/messages", "second")
		same(t, "over HTTP", web.expect(http.StatusOK, "DELETE /"+subscription+"/messages/head", "").body, "first")
		same(t, "over AMQP", string(harness.ReceiveOne(t, must(node.Client().NewReceiverForSubscription(name, short, nil))(t)).Body), "second")
		harness.Eventually(t, "the metrics of "+name, func() error {
			if !strings.Contains(node.Metrics(), `"`+subscription+`"`) {
				return errors.New("there are none")
			}
			return nil
		})
	}
	unchanged(t, node, harness.WriteFile(t, "exported.json", run(t, node, "entities", "export")))
	same(t, "a name that was taken for a flag", strings.Contains(node.Run("topic", "show", "-a/_b-/.c.").Stderr, "after the flags and a --"), true)

	for _, name := range []string{"$cbs", "a/$management", "a/../b", "..", "a b", "é", "a/subscriptions", strings.Repeat("a", 261)} {
		result := node.Run("queue", "create", name)
		same(t, name+": "+result.Stderr, result.Code == 1 && strings.Contains(result.Stderr, " name "), true)
	}
}
