package protocol

import (
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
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
