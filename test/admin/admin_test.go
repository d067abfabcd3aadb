// Package admin tests the administration API, the HTTP runtime API and the entities file on running nodes.
package admin

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		harness.Must(t, err)
		return value
	}
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func refused(t *testing.T, err error, status int, words string) {
	t.Helper()
	if failure, is := errors.AsType[*azcore.ResponseError](err); !is || failure.StatusCode != status || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want status %d and %q", err, status, words)
	}
}

func TestAdministration(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: harness.Entities(
		`"Queues": [{"Name": "patient", "Properties": {"RetryBackoffMin": "1h", "RetryBackoffMax": "1h", "LockDuration": "30m"}}]`)})
	client, ctx := c.Nodes[0].Admin(), harness.Context(t)

	t.Run("a change shows on every node at once", func(t *testing.T) {
		var clients []*admin.Client
		for _, node := range c.Nodes {
			clients = append(clients, node.Admin())
		}
		for i := range int32(9) {
			first, second, third := clients[i%3], clients[(i+1)%3], clients[(i+2)%3]
			created := must(first.CreateQueue(ctx, "Team/Tasks", nil))(t)
			created.MaxDeliveryCount = new(i + 1)
			must(second.UpdateQueue(ctx, "team/tasks", created.QueueProperties, nil))(t)
			same(t, "after an update", must(third.GetQueue(ctx, "Team/Tasks", nil))(t).QueueProperties, created.QueueProperties)
			must(first.DeleteQueue(ctx, "Team/Tasks", nil))(t)
			if found := must(second.GetQueue(ctx, "Team/Tasks", nil))(t); found != nil {
				t.Fatal("a deleted queue is still there")
			}
		}
	})

	t.Run("every setting comes back", func(t *testing.T) {
		must(client.CreateTopic(ctx, "sink", nil))(t)
		want := admin.QueueProperties{
			LockDuration: new("PT1M30S"), MaxSizeInMegabytes: new(int32(2048)), RequiresDuplicateDetection: new(true), RequiresSession: new(false),
			DefaultMessageTimeToLive: new("P14D"), DeadLetteringOnMessageExpiration: new(true), DuplicateDetectionHistoryTimeWindow: new("PT1H"),
			MaxDeliveryCount: new(int32(3)), EnableBatchedOperations: new(false), Status: new(admin.EntityStatusSendDisabled),
			AutoDeleteOnIdle: new("P10675199DT2H48M5.4775807S"), EnablePartitioning: new(true), ForwardTo: new("sb://localhost/sink"),
			ForwardDeadLetteredMessagesTo: new("sink"), UserMetadata: new("<é & 'x'>\r\n"), MaxMessageSizeInKilobytes: new(int64(2048)),
		}
		must(client.CreateQueue(ctx, "full", &admin.CreateQueueOptions{Properties: &want}))(t)
		same(t, "settings", must(client.GetQueue(ctx, "full", nil))(t).QueueProperties, want)
		same(t, "tier", must(client.GetNamespaceProperties(ctx, nil))(t).SKU, "Premium")
	})

	t.Run("an update loses no message, lock or setting of raftbus", func(t *testing.T) {
		api := newCaller(t, c.Nodes[1], harness.KeyName, c.Key)
		for _, body := range []string{"a", "b", "c"} {
			api.expect(http.StatusCreated, "POST /patient/messages", body)
		}
		api.expect(http.StatusCreated, "POST /patient/messages", "later", "BrokerProperties", `{"ScheduledEnqueueTimeUtc": "2999-01-01T00:00:00Z"}`)
		first, second := api.lock("patient"), api.lock("patient")
		properties := must(client.GetQueue(ctx, "patient", nil))(t).QueueProperties
		properties.MaxDeliveryCount = new(int32(7))
		must(client.UpdateQueue(ctx, "patient", properties, nil))(t)
		counts := must(client.GetQueueRuntimeProperties(ctx, "patient", nil))(t)
		same(t, "counts", []int64{int64(counts.ActiveMessageCount), int64(counts.ScheduledMessageCount), counts.TotalMessageCount}, []int64{3, 1, 4})
		api.expect(http.StatusOK, "DELETE "+second.location(), "")
		api.expect(http.StatusOK, "PUT "+first.location(), "")
		same(t, "the next message while the first backs off", api.lock("patient").body, "c")
	})

	t.Run("rules", func(t *testing.T) {
		must(client.CreateTopic(ctx, "claims", nil))(t)
		rules := []admin.RuleProperties{
			{Name: "large", Filter: &admin.SQLFilter{Expression: "amount > @least AND sys.EnqueuedTimeUtc > @since", Parameters: map[string]any{
				"@least": int64(100), "@since": time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC),
			}}, Action: &admin.SQLAction{Expression: "SET review = @yes", Parameters: map[string]any{"@yes": true}}},
			{Name: "never", Filter: &admin.FalseFilter{}},
			{Name: "urgent", Filter: &admin.CorrelationFilter{Subject: new("urgent"), ApplicationProperties: map[string]any{"rate": 0.5, "city": " Oslo"}}},
		}
		must(client.CreateSubscription(ctx, "claims", "desk", &admin.CreateSubscriptionOptions{Properties: &admin.SubscriptionProperties{DefaultRule: &rules[0]}}))(t)
		for _, rule := range rules[1:] {
			must(client.CreateRule(ctx, "claims", "desk", &admin.CreateRuleOptions{Name: &rule.Name, Filter: rule.Filter}))(t)
		}
		same(t, "rules", must(client.NewListRulesPager("claims", "desk", nil).NextPage(ctx))(t).Rules, rules)
		topic := must(client.GetTopicRuntimeProperties(ctx, "claims", nil))(t)
		same(t, "counts", []int32{topic.SubscriptionCount, topic.SQLFilterCount, topic.CorrelationFilterCount}, []int32{1, 2, 1})

		api := newCaller(t, c.Nodes[2], harness.KeyName, c.Key)
		api.expect(http.StatusCreated, "POST /claims/messages", "small", "Amount", "5")
		api.expect(http.StatusCreated, "POST /claims/messages", "large", "Amount", "500")
		got := api.lock("claims/subscriptions/desk")
		same(t, "the selected message", []string{got.body, got.header.Get("review"), got.header.Get("RuleName")}, []string{"large", "true", `"large"`})

		must(client.UpdateRule(ctx, "claims", "desk", admin.RuleProperties{Name: "never"}))(t)
		same(t, "an updated rule", must(client.GetRule(ctx, "claims", "desk", "never", nil))(t).Filter, &admin.TrueFilter{})
		must(client.DeleteRule(ctx, "claims", "desk", "never", nil))(t)
		same(t, "a deleted rule is gone", must(client.GetRule(ctx, "claims", "desk", "never", nil))(t) == nil, true)
	})

	t.Run("paging", func(t *testing.T) {
		must(client.CreateTopic(ctx, "wide", nil))(t)
		var want, got []string
		for i := range 5 {
			want = append(want, fmt.Sprint("S", i))
			must(client.CreateSubscription(ctx, "wide", want[i], nil))(t)
		}
		for pager := client.NewListSubscriptionsPager("wide", &admin.ListSubscriptionsOptions{MaxPageSize: 2}); pager.More(); {
			for _, item := range must(pager.NextPage(ctx))(t).Subscriptions {
				got = append(got, item.SubscriptionName)
			}
		}
		same(t, "names", got, want)
		api := newCaller(t, c.Nodes[0], harness.KeyName, c.Key)
		next := `<link rel="next" href="http://` + c.Nodes[0].Addr + `/wide/subscriptions?%24skip=4&amp;%24top=2&amp;api-version=2021-05"/>`
		same(t, "a link to the next page", strings.Contains(api.expect(http.StatusOK, "GET /wide/subscriptions?%24skip=2&$top=2&api-version=2021-05", "").body, next), true)
		same(t, "links on the last page", strings.Contains(api.expect(http.StatusOK, "GET /wide/subscriptions?$skip=4&$top=2", "").body, `rel="next"`), false)
		api.expect(http.StatusBadRequest, "GET /wide/subscriptions?$skip=-1", "")
	})

	t.Run("refusals", func(t *testing.T) {
		create := func(name string, properties admin.QueueProperties) error {
			_, err := client.CreateQueue(ctx, name, &admin.CreateQueueOptions{Properties: &properties})
			return err
		}
		refused(t, create("PATIENT", admin.QueueProperties{}), http.StatusConflict, "SubCode=40900")
		refused(t, create("bad", admin.QueueProperties{LockDuration: new("PT6M")}), http.StatusBadRequest, "maximum of '5' minutes")
		refused(t, create("bad", admin.QueueProperties{LockDuration: new("<soon>")}), http.StatusBadRequest, "LockDuration")
		refused(t, create("bad", admin.QueueProperties{ForwardTo: new("nowhere")}), http.StatusBadRequest, "nowhere")
		refused(t, create("bad", admin.QueueProperties{UserMetadata: new(strings.Repeat("x", 600<<10))}), http.StatusForbidden, "exceeds the limit")
		_, err := client.UpdateQueue(ctx, "bad", admin.QueueProperties{}, nil)
		refused(t, err, http.StatusNotFound, "SubCode=40400")
		_, err = client.UpdateQueue(ctx, "patient", admin.QueueProperties{RequiresSession: new(true)}, nil)
		refused(t, err, http.StatusBadRequest, "RequiresSession property of an existing Queue cannot be changed")
		_, err = client.UpdateTopic(ctx, "patient", admin.TopicProperties{}, nil)
		refused(t, err, http.StatusBadRequest, "is a Queue")
		must(client.CreateTopic(ctx, "strict", nil))(t)
		_, err = client.CreateSubscription(ctx, "strict", "s", &admin.CreateSubscriptionOptions{Properties: &admin.SubscriptionProperties{
			DefaultRule: &admin.RuleProperties{Filter: &admin.SQLFilter{Expression: "a == 1"}},
		}})
		refused(t, err, http.StatusBadRequest, "line=1, column=3")
		same(t, "a subscription with a bad rule is not made", must(client.GetSubscription(ctx, "strict", "s", nil))(t) == nil, true)
	})

	t.Run("a request with other prefixes and read-only elements", func(t *testing.T) {
		api := newCaller(t, c.Nodes[0], harness.KeyName, c.Key)
		got := api.expect(http.StatusCreated, "PUT /a%2Fb?api-version=2017-04", `<?xml version='1.0' encoding='utf-8'?>
			<ns0:entry xmlns:ns0="http://www.w3.org/2005/Atom" xmlns:ns1="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"><ns0:content>
			<ns1:QueueDescription><ns1:SizeInBytes>9</ns1:SizeInBytes><ns1:ForwardTo/><ns1:Novel/><ns1:LockDuration>PT0M90S</ns1:LockDuration></ns1:QueueDescription>
			</ns0:content></ns0:entry>`).body
		if !strings.Contains(got, `<title type="text">a/b</title>`) || !strings.Contains(got, "<LockDuration>PT1M30S<") || strings.Contains(got, "MaxMessageSize") {
			t.Error(got)
		}
		api.expect(http.StatusBadRequest, "PUT /broken", "<entry><content>")
	})

	t.Run("an entity's keys open only that entity", func(t *testing.T) {
		created := must(client.CreateQueue(ctx, "guarded", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{AuthorizationRules: []admin.AuthorizationRule{
			{KeyName: new("sender"), AccessRights: []admin.AccessRight{admin.AccessRightSend}},
			{KeyName: new("owner"), AccessRights: []admin.AccessRight{admin.AccessRightManage}, PrimaryKey: new("owner-key")},
		}}}))(t)
		key := *created.AuthorizationRules[slices.IndexFunc(created.AuthorizationRules, func(r admin.AuthorizationRule) bool { return *r.KeyName == "sender" })].PrimaryKey
		sender := newCaller(t, c.Nodes[1], "sender", key)
		sender.expect(http.StatusCreated, "POST /guarded/messages", "x")
		for _, request := range []string{"POST /patient/messages", "POST /guarded/messages/head", "GET /guarded", "DELETE /guarded", "GET /$Resources/Queues"} {
			sender.expect(http.StatusUnauthorized, request, "")
		}
		newCaller(t, c.Nodes[1], harness.KeyName, "wrong").expect(http.StatusUnauthorized, "GET /guarded", "")

		owner := c.Nodes[2].AdminWith(c.Nodes[2].ConnectionStringFor("owner", "owner-key"))
		created.ForwardTo = new("patient")
		_, err := owner.UpdateQueue(ctx, "guarded", created.QueueProperties, nil)
		refused(t, err, http.StatusUnauthorized, "Manage,EntityWrite")
		must(owner.UpdateQueue(ctx, "guarded", admin.QueueProperties{}, nil))(t)
		sender.expect(http.StatusUnauthorized, "POST /guarded/messages", "x")
	})
}

func TestStandardTierReportsTheSizeOfAllPartitions(t *testing.T) {
	t.Parallel()
	client, ctx := harness.Start(t, harness.Options{Nodes: 1, Flags: []string{"--tier", "standard"}}).Nodes[0].Admin(), harness.Context(t)
	created := must(client.CreateQueue(ctx, "q", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{EnablePartitioning: new(true)}}))(t)
	updated := must(client.UpdateQueue(ctx, "q", created.QueueProperties, nil))(t)
	same(t, "sizes", []int64{int64(*created.MaxSizeInMegabytes), int64(*updated.MaxSizeInMegabytes), *updated.MaxMessageSizeInKilobytes}, []int64{16384, 16384, 256})
}
