package protocol

import (
	"net/http"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

func TestADurableSourceOnATopicIsASubscription(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Topics": [{"Name": "events"}]`))
	ctx, listener := harness.Context(t), sessionWithRights(t, node, "Listen")
	options := &amqp.ReceiverOptions{Name: "audit", SourceCapabilities: []string{"topic", "global"}, SourceExpiryPolicy: amqp.ExpiryPolicyNever}
	_, err := sessionWithRights(t, node, "Send").NewReceiver(ctx, "events", options)
	expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "Listen")
	receiver, err := listener.NewReceiver(ctx, "events", options)
	harness.Must(t, err)
	_, err = node.Session().NewReceiver(ctx, "events", options)
	expectCondition(t, err, amqp.ErrCondResourceLocked, "in use by another subscriber")

	peer := signIn(t, cluster, node, 10)
	unsubscribe := func(closed bool) amqptest.Frame {
		peer.Send(0, wire.Attach, "audit|global", 0, true, nil, nil, nil, target(""), nil, nil, nil, nil, nil, symbol("global"))
		if _, fields := amqptest.Fields(peer.Expect(wire.Attach).Fields[5]); !fields[0].Is("events") || !fields[sourceExpiry].Is("never") {
			t.Fatal("the answer does not have the subscription's source")
		}
		peer.Send(0, wire.Detach, 0, closed)
		return peer.Expect(wire.Detach)
	}
	peer.ExpectError(unsubscribe(true).Fields[2], "amqp:resource-locked")

	// Neither closing a subscriber's link nor suspending the other deletes anything.
	harness.Must(t, receiver.Close(ctx))
	if unsubscribe(false).Int(1) != 0 {
		t.Error("a detach that does not close was answered by one that does")
	}
	narrow := sessionWithRights(t, node, "Listen", "--scope", "events/subscriptions/audit")
	receiver, err = narrow.NewReceiver(ctx, "events", options)
	harness.Must(t, err)
	harness.Must(t, receiver.Close(ctx))
	options.Name = "another"
	_, err = narrow.NewReceiver(ctx, "events", options)
	expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "Listen")
	send(t, node.Session(), "events", text("kept"))
	expectBodies(t, node.AMQP(), "events/Subscriptions/audit", "kept")
	page, err := node.Admin().NewListSubscriptionsPager("events", nil).NextPage(ctx)
	if err != nil || len(page.Subscriptions) != 1 || page.Subscriptions[0].SubscriptionName != "audit" {
		t.Errorf("the SDK lists %v, %v", page.Subscriptions, err)
	}

	if answer := unsubscribe(true); !answer.Fields[2].IsNull() {
		t.Fatal(amqptest.ErrorText(answer.Fields[2]))
	}
	_, err = listener.NewReceiver(ctx, "events/Subscriptions/audit", nil)
	expectCondition(t, err, amqp.ErrCondNotFound, "audit")
}

func TestCreatingOnFirstUseNeedsTheManageRight(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, "")
	provider := map[string]any{"com.microsoft:is-client-provider": true}
	attach := func(keyName, key, address string) error {
		conn, err := amqp.Dial(harness.Context(t), "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(keyName, key), Properties: provider})
		harness.Must(t, err)
		defer conn.Close()
		_, err = newSession(t, conn).NewReceiver(harness.Context(t), address, &amqp.ReceiverOptions{SourceCapabilities: []string{"queue"}})
		return err
	}
	expectCondition(t, attach("user", newKey(node, "user", "Send,Listen"), "new"), amqp.ErrCondNotFound, "new")
	for _, address := range []string{"new/$DeadLetterQueue", "new/Subscriptions/s", "$temp-1"} {
		expectCondition(t, attach(harness.KeyName, cluster.Key, address), amqp.ErrCondNotFound, address)
	}
	expectCondition(t, attach(harness.KeyName, cluster.Key, "a b"), "com.microsoft:argument-error", "not valid")
	harness.Must(t, attach(harness.KeyName, cluster.Key, "new"))
	expectBodies(t, node.AMQP(), "new")
}

// sharedDurable asks for a shared durable subscription that belongs to no client id.
func sharedDurable(name string, filters ...amqp.LinkFilter) *amqp.ReceiverOptions {
	return &amqp.ReceiverOptions{Name: name, SourceCapabilities: []string{"topic", "shared", "global"}, SourceExpiryPolicy: amqp.ExpiryPolicyNever, Filters: filters}
}

func subscribeAndClose(t *testing.T, session *amqp.Session, topic string, options *amqp.ReceiverOptions) error {
	options.Credit = -1
	receiver, err := session.NewReceiver(harness.Context(t), topic, options)
	if err != nil {
		return err
	}
	return receiver.Close(harness.Context(t))
}

func TestTheConsoleListsADurableSubscriptionAndNoTemporaryOne(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, harness.Entities(`"Topics": [{"Name": "events"}]`))
	ctx, session := harness.Context(t), node.Session()
	harness.Must(t, subscribeAndClose(t, session, "events", sharedDurable("audit", amqp.NewSelectorFilter("color = 'r'"))))
	_, err := session.NewReceiver(ctx, "events", &amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}})
	harness.Must(t, err)
	send(t, session, "events", colored("r1", "b1")...)
	for _, list := range []string{"entities?kind=subscription", "entities?path=events"} {
		var page api.EntityPage
		harness.Must(t, node.Call(ctx, http.MethodGet, list, nil, &page))
		if len(page.Entities) != 1 || page.Entities[0].Path != "events/Subscriptions/audit" || page.Counts.Active != 1 {
			t.Errorf("%s has %+v", list, page.Entities)
		}
	}
}

func TestASlipOfASubscriberLosesNoMessage(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Entities(`"Topics": [{"Name": "a"}, {"Name": "b", "Subscriptions": [{"Name": "worker"}]}, {"Name": "c"}]`))
	conn, err := amqp.Dial(harness.Context(t), "amqp://"+node.Addr, &amqp.ConnOptions{
		SASLType: amqp.SASLTypePlain(harness.KeyName, cluster.Key), Properties: map[string]any{"com.microsoft:is-client-provider": true},
	})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	session := newSession(t, conn)
	subscribe := func(t *testing.T, topic, name, selector string) error {
		return subscribeAndClose(t, session, topic, sharedDurable(name, amqp.NewSelectorFilter(selector)))
	}
	withBacklog := func(t *testing.T, name string) {
		harness.Must(t, subscribe(t, "a", name, "color = 'r' OR urgent"))
		send(t, session, "a", colored("r1")...)
	}

	t.Run("a selector that is only spaced otherwise", func(t *testing.T) {
		withBacklog(t, "spaced")
		harness.Must(t, subscribe(t, "a", "spaced", " color='r'\nor urgent "))
		expectBodies(t, node.AMQP(), "a/Subscriptions/spaced", "r1")
	})
	t.Run("one name on two topics", func(t *testing.T) {
		withBacklog(t, "twice")
		expectCondition(t, subscribe(t, "c", "twice", ""), amqp.ErrCondNotAllowed, "still has messages")
		expectBodies(t, node.AMQP(), "a/Subscriptions/twice", "r1")
	})
	t.Run("a misspelt topic, with a key that could create it", func(t *testing.T) {
		harness.Must(t, subscribe(t, "c", "idle", ""))
		expectCondition(t, subscribe(t, "cc", "idle", ""), amqp.ErrCondNotFound, "cc")
		expectBodies(t, node.AMQP(), "c/Subscriptions/idle")
		harness.Must(t, subscribe(t, "new", "first", ""))
	})
	t.Run("a name that another team has on its own topic", func(t *testing.T) {
		harness.Must(t, subscribe(t, "a", "worker", ""))
		harness.Must(t, subscribeAndClose(t, sessionWithRights(t, node, "Listen", "--scope", "b"), "b", sharedDurable("worker")))
		err := subscribeAndClose(t, sessionWithRights(t, node, "Listen", "--scope", "c"), "c", sharedDurable("worker"))
		expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "under another name")
		expectBodies(t, node.AMQP(), "a/Subscriptions/worker")
	})
}
