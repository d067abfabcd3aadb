package messaging

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

// bus is one case's view of a cluster. Each new client goes to the next of its nodes.
type bus struct {
	*testing.T
	ctx     context.Context
	cluster *harness.Cluster
	nodes   []*harness.Node
	turn    *atomic.Int64
	http    *http.Client
}

type cases map[string]func(*bus)

var lastName atomic.Int64

func newName(kind string) string { return fmt.Sprint(kind, lastName.Add(1)) }

func start(t *testing.T, options harness.Options) *bus {
	t.Parallel()
	c := harness.Start(t, options)
	transport := &http.Transport{TLSClientConfig: c.Nodes[0].TLSConfig(), DisableKeepAlives: true}
	return &bus{T: t, ctx: harness.Context(t), cluster: c, nodes: c.Nodes, turn: new(atomic.Int64), http: &http.Client{Transport: transport}}
}

func (b *bus) run(name string, test func(*bus)) {
	b.Run(name, func(t *testing.T) {
		own := *b
		own.T, own.ctx, own.turn = t, harness.Context(t), new(atomic.Int64)
		own.turn.Store(b.turn.Add(1))
		test(&own)
	})
}

// together does not use t.Parallel, which allows only one test a core: these mostly wait.
func (b *bus) together(all cases) {
	var running sync.WaitGroup
	for name, test := range all {
		running.Go(func() { b.run(name, test) })
	}
	running.Wait()
}

// failover runs a case whose clients are on the followers. It kills the leader with leader.Kill.
func (b *bus) failover(test func(b *bus, leader *harness.Node)) {
	leader := b.cluster.Leader()
	b.nodes = slices.DeleteFunc(slices.Clone(b.nodes), func(n *harness.Node) bool { return n == leader })
	b.run("leader kill", func(b *bus) { test(b, leader) })
}

// on returns a view whose clients all go to one node.
func (b *bus) on(n *harness.Node) *bus {
	pinned := *b
	pinned.nodes = []*harness.Node{n}
	return &pinned
}

func (b *bus) node() *harness.Node { return b.nodes[int(b.turn.Add(1))%len(b.nodes)] }

func (b *bus) client() *sb.Client { return b.clientWith(b.node().ConnectionString()) }

func (b *bus) clientWith(connectionString string) *sb.Client {
	b.Helper()
	client, err := sb.NewClientFromConnectionString(connectionString, &sb.ClientOptions{RetryOptions: sb.RetryOptions{MaxRetries: -1}})
	b.must(err)
	b.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = client.Close(ctx) // Its node may be dead.
	})
	return client
}

func (b *bus) admin() *admin.Client {
	b.Helper()
	var options admin.ClientOptions
	options.Transport, options.Retry.MaxRetries = b.http, -1
	client, err := admin.NewClientFromConnectionString(b.node().ConnectionString(), &options)
	b.must(err)
	return client
}

// command runs a client command of the program, for the settings that SDKs do not have.
func (b *bus) command(args ...string) {
	b.Helper()
	result := harness.Run(b.T, []string{"RAFTBUS_CONNECTION_STRING=" + b.node().ConnectionString()}, args...)
	if result.Code != 0 {
		b.Fatalf("raftbus %v: %s", args, result.Stderr)
	}
}

type (
	queueSettings        = admin.QueueProperties
	topicSettings        = admin.TopicProperties
	subscriptionSettings = admin.SubscriptionProperties
)

var (
	yes = new(true)
	// A longLock never runs out in a test, and a shortLock is waited for.
	longLock, shortLock = new("PT5M"), new("PT1S")
)

func (b *bus) queue(settings queueSettings) string {
	b.Helper()
	name := newName("queue")
	_, err := b.admin().CreateQueue(b.ctx, name, &admin.CreateQueueOptions{Properties: &settings})
	b.must(err)
	return name
}

func (b *bus) updateQueue(name string, settings queueSettings) {
	b.Helper()
	_, err := b.admin().UpdateQueue(b.ctx, name, settings, nil)
	b.must(err)
}

func (b *bus) topic(settings topicSettings) string {
	b.Helper()
	name := newName("topic")
	_, err := b.admin().CreateTopic(b.ctx, name, &admin.CreateTopicOptions{Properties: &settings})
	b.must(err)
	return name
}

const subscriptions = "/Subscriptions/"

// subscription returns the path of a new subscription. Any rules take the place of $Default.
func (b *bus) subscription(topic string, settings subscriptionSettings, rules ...admin.CreateRuleOptions) string {
	b.Helper()
	name := newName("subscription")
	_, err := b.admin().CreateSubscription(b.ctx, topic, name, &admin.CreateSubscriptionOptions{Properties: &settings})
	b.must(err)
	for i, rule := range rules {
		if i == 0 {
			_, err = b.admin().DeleteRule(b.ctx, topic, name, "$Default", nil)
			b.must(err)
		}
		rule.Name = new(fmt.Sprint("rule", i))
		_, err = b.admin().CreateRule(b.ctx, topic, name, &rule)
		b.must(err)
	}
	return topic + subscriptions + name
}

func subscriptionName(path string) string {
	_, name, _ := strings.Cut(path, subscriptions)
	return name
}

func where(expression string) admin.CreateRuleOptions {
	return admin.CreateRuleOptions{Filter: &admin.SQLFilter{Expression: expression}}
}

func deadLetters(path string) string { return path + "/$DeadLetterQueue" }

func (b *bus) counts(queue string) admin.QueueRuntimeProperties {
	b.Helper()
	response, err := b.admin().GetQueueRuntimeProperties(b.ctx, queue, nil)
	b.must(err)
	return response.QueueRuntimeProperties
}
