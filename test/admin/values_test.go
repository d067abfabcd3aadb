package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

// These are in test/sdk/values/entities.json, which the other SDKs' suites use too.
const oddTopic, oddSubscription = "b-odd/Fault--Shop/Order--", "_odd$client$D-"

func valuesFile(t *testing.T, name string) string {
	return filepath.Join(harness.Root(t), "test", "sdk", "values", name)
}

func run(t *testing.T, node *harness.Node, arguments ...string) string {
	t.Helper()
	result := node.Run(arguments...)
	if result.Code != 0 {
		t.Fatalf("%q: %+v", arguments, result)
	}
	return result.Stdout
}

func unchanged(t *testing.T, node *harness.Node, file string) {
	t.Helper()
	same(t, "the differences from "+file, run(t, node, "apply", "--dry-run", file), "The cluster already matches the file.\n")
}

func TestValues(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("received", "sent")})
	node, ctx := c.Nodes[0], harness.Context(t)
	client, odd := node.Admin(), valuesFile(t, "entities.json")
	run(t, node, "apply", odd)

	t.Run("Go lists and writes back whatever is stored", func(t *testing.T) {
		for _, queue := range must(client.NewListQueuesPager(nil).NextPage(ctx))(t).Queues {
			must(client.UpdateQueue(ctx, queue.QueueName, queue.QueueProperties, nil))(t)
		}
		must(client.UpdateTopic(ctx, oddTopic, must(client.NewListTopicsPager(nil).NextPage(ctx))(t).Topics[0].TopicProperties, nil))(t)
		subscription := must(client.NewListSubscriptionsPager(oddTopic, nil).NextPage(ctx))(t).Subscriptions[0]
		must(client.UpdateSubscription(ctx, oddTopic, oddSubscription, subscription.SubscriptionProperties, nil))(t)
		rules := must(client.NewListRulesPager(oddTopic, oddSubscription, nil).NextPage(ctx))(t).Rules
		same(t, "a long", rules[0].Filter.(*admin.CorrelationFilter).ApplicationProperties["long"], int64(-9007199254740993))
		for _, rule := range rules {
			must(client.UpdateRule(ctx, oddTopic, oddSubscription, rule))(t)
		}
		unchanged(t, node, odd)
	})
	t.Run(".NET lists and writes back whatever is stored", func(t *testing.T) {
		run(t, node, "rule", "create", oddTopic, oddSubscription, "twice", "--property", "a=1", "--property", "A=2")
		run(t, node, "rule", "create", oddTopic, oddSubscription, "wide", "--sql", "a = '"+strings.Repeat("😀", 600)+"'")
		rules := run(t, node, "rule", "list", oddTopic, oddSubscription, "--json")
		listAndWriteBackAsDotNet(newCaller(t, node, harness.KeyName, c.Key))
		same(t, "the rules", run(t, node, "rule", "list", oddTopic, oddSubscription, "--json"), rules)
		for _, name := range []string{"twice", "wide"} {
			run(t, node, "rule", "delete", oddTopic, oddSubscription, name, "--yes")
		}
		unchanged(t, node, odd)
	})
	t.Run("an export has every value", func(t *testing.T) {
		other := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
		exported := harness.Run(t, []string{"RAFTBUS_SOURCE_CONNECTION_STRING=" + node.ConnectionString()}, "entities", "export", "--with-keys")
		same(t, exported.Stderr, strings.HasPrefix(exported.Stderr, "warning: U+FFFD"), true)
		run(t, other, "apply", harness.WriteFile(t, "exported.json", exported.Stdout))
		inXML := regexp.MustCompile(`\\u(00[01].|ffff)`).ReplaceAllString(string(must(os.ReadFile(odd))(t)), `\ufffd`)
		unchanged(t, other, harness.WriteFile(t, "Config.json", inXML))
	})
	t.Run("a change beside an echo is made", func(t *testing.T) {
		queue := must(client.GetQueue(ctx, "b-odd__", nil))(t).QueueProperties
		queue.AutoDeleteOnIdle = new("PT6M")
		queue.AuthorizationRules = slices.DeleteFunc(queue.AuthorizationRules, func(rule admin.AuthorizationRule) bool { return *rule.KeyName != "short" })
		must(client.UpdateQueue(ctx, "b-odd__", queue, nil))(t)
		rule := must(client.GetRule(ctx, oddTopic, oddSubscription, "_sql_", nil))(t).RuleProperties
		rule.Filter.(*admin.SQLFilter).Parameters["@least"] = 7
		must(client.UpdateRule(ctx, oddTopic, oddSubscription, rule))(t)
		differences := run(t, node, "apply", "--dry-run", odd)
		for _, want := range []string{"PT6M -> PT4M", "[short:Listen] ->", `{"@age":{"Type":"duration","Value":"PT0.0000001S"},"@least":7}`, "2 changes"} {
			same(t, differences+" has "+want, strings.Contains(differences, want), true)
		}
	})
	t.Run("Go receives every type", func(t *testing.T) {
		run(t, node, "send", "received", "--jsonl", valuesFile(t, "message.json"))
		receiver := must(node.Client().NewReceiverForQueue("received", &azservicebus.ReceiverOptions{ReceiveMode: azservicebus.ReceiveModeReceiveAndDelete}))(t)
		peeked := must(receiver.PeekMessages(ctx, 1, nil))(t)[0]
		for _, m := range []*azservicebus.ReceivedMessage{peeked, harness.ReceiveOne(t, receiver)} {
			got := m.ApplicationProperties
			same(t, "described values", fmt.Sprint(got["timespan"], got["datetimeoffset"], got["uri"]),
				"DescribedType{descriptor: com.microsoft:timespan, value: 12345678} "+
					"DescribedType{descriptor: com.microsoft:datetime-offset, value: 864000000001} "+
					"DescribedType{descriptor: com.microsoft:uri, value: https://example.com/}")
			same(t, "values that Go has no type for", fmt.Sprintln(got["char"], got["decimal"], got["dotnet-decimal"], got["long-decimal"], got["decimal32"], got["symbol"]),
				"é 1.2345 -0.5 1234567890123.45 7 s\n")
			for name, want := range goValues {
				same(t, name, fmt.Sprintf("%T %[1]v", got[name]), fmt.Sprintf("%T %[1]v", want))
			}
		}
	})
	t.Run("Go sends every type", func(t *testing.T) {
		harness.Must(t, must(node.Client().NewSender("sent", nil))(t).SendMessage(ctx, &azservicebus.Message{ApplicationProperties: goValues}, nil))
		var got, want struct{ Properties map[string]any }
		harness.Must(t, json.Unmarshal([]byte(run(t, node, "peek", "sent", "--jsonl")), &got))
		harness.Must(t, json.Unmarshal(must(os.ReadFile(valuesFile(t, "message.json")))(t), &want))
		for name := range goValues {
			same(t, name, got.Properties[name], want.Properties[name])
		}
	})
	t.Run("answers as Service Bus does", func(t *testing.T) {
		same(t, "a missing topic's subscriptions", len(must(client.NewListSubscriptionsPager("missing", nil).NextPage(ctx))(t).Subscriptions), 0)
		_, err := client.CreateQueue(ctx, "unlocked", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{LockDuration: new("PT0S")}})
		refused(t, err, http.StatusBadRequest, "between 1 second and 5 minutes")
		for _, path := range []string{"sent/$DeadLetterQueue", "sent/$Transfer/$deadletterqueue", oddTopic + "/Subscriptions/s/$DeadLetterQueue"} {
			_, err = client.GetQueue(ctx, path, nil)
			refused(t, err, http.StatusBadRequest, "dead-letter queue")
		}

		const never = "P10675199DT2H48M5.4775807S"
		idle := admin.QueueProperties{AutoDeleteOnIdle: new("PT5M")}
		must(client.CreateQueue(ctx, "later", &admin.CreateQueueOptions{Properties: &idle}))(t)
		idle.ForwardTo = new("sent")
		same(t, "a new forwarder", *must(client.CreateQueue(ctx, "first", &admin.CreateQueueOptions{Properties: &idle}))(t).AutoDeleteOnIdle, never)
		same(t, "a queue that becomes one", *must(client.UpdateQueue(ctx, "later", idle, nil))(t).AutoDeleteOnIdle, never)

		must(client.CreateTopic(ctx, "touched", nil))(t)
		must(client.CreateSubscription(ctx, "touched", "s", nil))(t)
		topic := must(client.GetTopicRuntimeProperties(ctx, "touched", nil))(t)
		same(t, "the topic was accessed", topic.AccessedAt.Before(topic.CreatedAt), false)
	})
	t.Run("rule values of .NET", func(t *testing.T) { testDotNetRuleValues(newCaller(t, node, harness.KeyName, c.Key), node) })
}

var goValues = map[string]any{
	"null": nil, "boolean": true, "string": "é<😀>", "int8": int8(-8), "int16": int16(-16), "int32": int32(-32), "int64": int64(-5000000000),
	"uint8": uint8(200), "uint16": uint16(60000), "uint32": uint32(4000000000), "uint64": uint64(5000000000), "float32": float32(1.5), "float64": 2.25,
	"timestamp": time.UnixMilli(1000000000123), "binary": []byte{0xff, 0},
	"uuid": amqp.UUID{0x00, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88, 0x99, 0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff},
}
