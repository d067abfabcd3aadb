package protocol

import (
	"errors"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

var accepted = amqptest.Composite(wire.Accepted)

func startNode(t *testing.T, entities string) (*harness.Cluster, *harness.Node) {
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: entities})
	return cluster, cluster.Nodes[0]
}

// signIn gives a raw connection with the root key and a session on channel 0 that takes window frames.
func signIn(t *testing.T, cluster *harness.Cluster, node *harness.Node, window int, openFields ...any) *amqptest.Peer {
	t.Helper()
	peer := amqptest.Dial(t, node.Addr)
	if code := peer.SASL("PLAIN", []byte("\x00"+harness.KeyName+"\x00"+cluster.Key)); code != 0 {
		t.Fatalf("SASL PLAIN ended with code %d", code)
	}
	peer.Open(openFields...)
	peer.Begin(window)
	return peer
}

func target(address string) amqptest.Described { return amqptest.Composite(wire.Target, address) }

func data(body string) []byte {
	return amqptest.Encode(amqptest.Described{Descriptor: wire.Data, Value: []byte(body)})
}

func value(content any) []byte {
	return amqptest.Encode(amqptest.Described{Descriptor: wire.AMQPValue, Value: content})
}

// expectOutcome reads a settling disposition, and returns the fields of its state.
func expectOutcome(peer *amqptest.Peer, want wire.Descriptor) []wire.Value {
	peer.T.Helper()
	outcome, fields := amqptest.Fields(peer.ExpectSettlement().Fields[4])
	if outcome != want {
		var reason string
		if outcome == wire.Rejected {
			reason = amqptest.ErrorText(fields[0])
		}
		peer.T.Fatalf("got outcome 0x%x, want 0x%x %s", outcome, want, reason)
	}
	return fields
}

func expectRejection(peer *amqptest.Peer, texts ...string) {
	peer.T.Helper()
	peer.ExpectError(expectOutcome(peer, wire.Rejected)[0], texts...)
}

func expectRefusal(peer *amqptest.Peer, texts ...string) {
	peer.T.Helper()
	if attach := peer.Expect(wire.Attach); !attach.Fields[5].IsNull() || !attach.Fields[6].IsNull() {
		peer.T.Fatal("the attach was not refused")
	}
	peer.ExpectError(peer.Expect(wire.Detach).Fields[2], texts...)
}

func expectCondition(t *testing.T, err error, condition amqp.ErrCond, text string) {
	t.Helper()
	var remote *amqp.Error
	if !errors.As(err, &remote) || remote.Condition != condition || !strings.Contains(remote.Description, text) {
		t.Fatalf("got %v, want %s with %q", err, condition, text)
	}
}

func newSession(t *testing.T, conn *amqp.Conn) *amqp.Session {
	t.Helper()
	session, err := conn.NewSession(harness.Context(t), nil)
	harness.Must(t, err)
	return session
}

func send(t *testing.T, session *amqp.Session, address string, messages ...*amqp.Message) {
	t.Helper()
	sender, err := session.NewSender(harness.Context(t), address, nil)
	harness.Must(t, err)
	for _, message := range messages {
		harness.Must(t, sender.Send(harness.Context(t), message, nil))
	}
	harness.Must(t, sender.Close(harness.Context(t)))
}

func text(body string) *amqp.Message { return amqp.NewMessage([]byte(body)) }

// lockOne locks the next message, on a link with no credit to spare.
func lockOne(t *testing.T, session *amqp.Session, address string) (*amqp.Receiver, *amqp.Message) {
	t.Helper()
	receiver, err := session.NewReceiver(harness.Context(t), address, &amqp.ReceiverOptions{Credit: -1, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
	harness.Must(t, err)
	harness.Must(t, receiver.IssueCredit(1))
	message, err := receiver.Receive(harness.Context(t), nil)
	harness.Must(t, err)
	return receiver, message
}

// call makes one request to $cbs or a $management node, and returns the reply and its status.
func call(t *testing.T, conn *amqp.Conn, node string, properties map[string]any, body any) (*amqp.Message, int32) {
	t.Helper()
	ctx, session, replyTo := harness.Context(t), newSession(t, conn), "replies"
	sender, err := session.NewSender(ctx, node, nil)
	harness.Must(t, err)
	receiver, err := session.NewReceiver(ctx, node, &amqp.ReceiverOptions{TargetAddress: replyTo})
	harness.Must(t, err)
	request := &amqp.Message{Properties: &amqp.MessageProperties{MessageID: uint64(7), ReplyTo: &replyTo}, ApplicationProperties: properties, Value: body}
	harness.Must(t, sender.Send(ctx, request, nil))
	reply, err := receiver.Receive(ctx, nil)
	harness.Must(t, err)
	harness.Must(t, session.Close(ctx))
	status, ok := reply.ApplicationProperties["statusCode"].(int32)
	if !ok || reply.ApplicationProperties["status-code"] != status || reply.Properties.CorrelationID != uint64(7) {
		t.Fatalf("the reply has properties %v and correlation id %#v", reply.ApplicationProperties, reply.Properties.CorrelationID)
	}
	return reply, status
}

// manage expects a management operation to end with status.
func manage(t *testing.T, conn *amqp.Conn, entity, operation string, body map[string]any, status int32) map[string]any {
	t.Helper()
	reply, got := call(t, conn, entity+"/$management", map[string]any{"operation": "com.microsoft:" + operation}, body)
	if got != status {
		t.Fatalf("%s: got %v, want status %d", operation, reply.ApplicationProperties, status)
	}
	answer, _ := reply.Value.(map[string]any)
	return answer
}

// expectBodies peeks at everything in an entity.
func expectBodies(t *testing.T, conn *amqp.Conn, entity string, want ...string) {
	t.Helper()
	request := map[string]any{"from-sequence-number": int64(1), "message-count": int32(100)}
	if len(want) == 0 {
		manage(t, conn, entity, "peek-message", request, 204)
		return
	}
	var got []string
	for _, entry := range manage(t, conn, entity, "peek-message", request, 200)["messages"].([]any) {
		var message amqp.Message
		harness.Must(t, message.UnmarshalBinary(entry.(map[string]any)["message"].([]byte)))
		got = append(got, string(message.GetData()))
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		t.Fatalf("%s holds %q, want %q", entity, got, want)
	}
}
