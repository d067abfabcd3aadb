package protocol

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func newKey(node *harness.Node, name, rights string, flags ...string) string {
	_, key, _ := strings.Cut(node.Run(append([]string{"key", "create", name, "--rights", rights}, flags...)...).Stdout, "SharedAccessKey=")
	key, _, _ = strings.Cut(strings.TrimSpace(key), ";")
	return key
}

// sessionWithRights signs in with a new key of the namespace.
func sessionWithRights(t *testing.T, node *harness.Node, rights string, flags ...string) *amqp.Session {
	t.Helper()
	name := rand.Text()
	key := newKey(node, name, rights, flags...)
	conn, err := amqp.Dial(harness.Context(t), "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(name, key)})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return newSession(t, conn)
}

func expectText(t *testing.T, receiver *amqp.Receiver, want string) {
	t.Helper()
	message, err := receiver.Receive(harness.Context(t), nil)
	harness.Must(t, err)
	if got := string(message.GetData()); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	harness.Must(t, receiver.AcceptMessage(harness.Context(t), message))
}

// checkGone tries to send to an address.
func checkGone(ctx context.Context, session *amqp.Session, address string) error {
	sender, err := session.NewSender(ctx, address, nil)
	if remote, refused := errors.AsType[*amqp.Error](err); refused && remote.Condition == amqp.ErrCondNotFound {
		return nil
	}
	if err == nil {
		_ = sender.Close(ctx)
	}
	return fmt.Errorf("attaching to %s gave %v", address, err)
}

func TestADynamicNodeServesItsCreatorUntilItsLinkEnds(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, harness.Queues("q"))
	ctx, owner, replier := harness.Context(t), sessionWithRights(t, node, "Send,Listen", "--scope", "$temp-*"), sessionWithRights(t, node, "Send")
	_, err := replier.NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true})
	expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "Listen")
	_, err = owner.NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true, SourceExpiryPolicy: amqp.ExpiryPolicyNever})
	expectCondition(t, err, amqp.ErrCondNotImplemented, "ends with its link")

	for _, capabilities := range [][]string{nil, {"temporary-topic"}} {
		receiver, err := owner.NewReceiver(ctx, "", &amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: capabilities})
		harness.Must(t, err)
		send(t, replier, receiver.Address(), text("reply"))
		expectText(t, receiver, "reply")
		_, err = node.Session().NewReceiver(ctx, strings.ToUpper(receiver.Address()), &amqp.ReceiverOptions{SourceCapabilities: capabilities})
		expectCondition(t, err, amqp.ErrCondNotAllowed, "only the connection that created it")
		harness.Must(t, receiver.Close(ctx))
		harness.Must(t, checkGone(ctx, replier, receiver.Address()))
	}

	sender, err := owner.NewSender(ctx, "", &amqp.SenderOptions{DynamicAddress: true})
	harness.Must(t, err)
	harness.Must(t, sender.Send(ctx, text("own"), nil))
	receiver, err := owner.NewReceiver(ctx, sender.Address(), nil)
	harness.Must(t, err)
	expectText(t, receiver, "own")
	page, err := node.Admin().NewListQueuesPager(&admin.ListQueuesOptions{}).NextPage(ctx)
	if err != nil || len(page.Queues) != 1 {
		t.Errorf("the list of queues is %v, %v", page.Queues, err)
	}
	harness.Must(t, sender.Close(ctx))
	_, err = receiver.Receive(ctx, nil)
	expectCondition(t, err, amqp.ErrCondNotFound, sender.Address())
}

func TestOnlyItsCreatorOrAManagerCanLookIntoADynamicNode(t *testing.T) {
	t.Parallel()
	_, node := startNode(t, "")
	sender, err := sessionWithRights(t, node, "Send,Listen").NewSender(harness.Context(t), "", &amqp.SenderOptions{DynamicAddress: true})
	harness.Must(t, err)
	harness.Must(t, sender.Send(harness.Context(t), text("private"), nil))
	expectBodies(t, node.AMQP(), sender.Address(), "private")

	other := amqptest.Dial(t, node.Addr)
	if code := other.SASL("PLAIN", []byte("\x00other\x00"+newKey(node, "other", "Listen"))); code != 0 {
		t.Fatalf("SASL PLAIN ended with code %d", code)
	}
	other.Open()
	other.Begin(10)
	other.Send(0, wire.Attach, "browser", 0, true, nil, nil, source(sender.Address(), map[int]any{sourceMode: symbol("copy")}), target(""))
	expectRefusal(other, "only the connection that created it")
}

func TestAConnectionHasABoundedNumberOfDynamicNodes(t *testing.T) {
	t.Parallel()
	const most = 1000
	cluster, node := startNode(t, "")
	peer := signIn(t, cluster, node, 1000)
	attach := func(handle int) {
		peer.Send(0, wire.Attach, fmt.Sprint(handle), handle, true, nil, nil, amqptest.Composite(wire.Source, nil, nil, nil, nil, true), target(""))
	}
	for handle := range most {
		attach(handle)
		if peer.Expect(wire.Attach).Fields[5].IsNull() {
			t.Fatalf("node %d was refused", handle)
		}
	}
	attach(most)
	expectRefusal(peer, "amqp:resource-limit-exceeded", "at most 1000 temporary")
	peer.Send(0, wire.Detach, 0, true)
	peer.Expect(wire.Detach)
	attach(most + 1)
	if peer.Expect(wire.Attach).Fields[5].IsNull() {
		t.Fatal("a deleted node still counts")
	}
}

func TestDynamicNodesNeedAFinalizedUpgrade(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Nodes: 1, Unfinalized: true, Entities: harness.Queues("q")})
	session, options := cluster.Nodes[0].Session(), &amqp.ReceiverOptions{DynamicAddress: true}
	_, err := session.NewReceiver(harness.Context(t), "", options)
	expectCondition(t, err, amqp.ErrCondNotAllowed, "upgrade finalize")
	for range 2 {
		if peer, offered := openAs(t, cluster, cluster.Nodes[0], "twice"); strings.Contains(offered, soleConnection) {
			t.Fatal("version 1 promises a sole connection")
		} else {
			peer.Begin(10)
		}
	}
	cluster.Finalize()
	_, err = session.NewReceiver(harness.Context(t), "", options)
	harness.Must(t, err)
}
