// Package access tests that keys and rights are enforced, against real nodes.
package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	"raftbus/broker/sas"
	"raftbus/test/harness"
	"raftbus/transport/api"
)

func createKey(t *testing.T, node *harness.Node, args ...string) api.Key {
	t.Helper()
	return runForKey(t, node, append([]string{"key", "create", "--json"}, args...)...)
}

func runForKey(t *testing.T, node *harness.Node, args ...string) (key api.Key) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(run(t, node, args...)), &key))
	return key
}

func run(t *testing.T, node *harness.Node, args ...string) string {
	t.Helper()
	result := node.Run(args...)
	if result.Code != 0 {
		t.Fatalf("%q: %s", args, result.Stderr)
	}
	return result.Stdout
}

func sign(key api.Key, scope string, life time.Duration) string {
	return sas.Sign("sb://localhost/"+scope, key.Name, key.PrimaryKey, time.Now().Add(life))
}

// errRefused stands for each protocol's way to say "unauthorized".
var errRefused = errors.New("refused")

func outcomeOfStatus(status int, text any) error {
	switch {
	case status == http.StatusUnauthorized:
		return errRefused
	case status >= http.StatusBadRequest:
		return fmt.Errorf("status %d: %v", status, text)
	default:
		return nil
	}
}

func outcomeOfAMQP(err error) error {
	if remote, ok := errors.AsType[*amqp.Error](err); ok && remote.Condition == amqp.ErrCondUnauthorizedAccess {
		return errRefused
	}
	return err
}

// connection is an AMQP connection that proves itself with tokens alone, as the SDKs' do.
type connection struct {
	*amqp.Session
	conn *amqp.Conn
}

func dial(ctx context.Context, node *harness.Node) (*connection, error) {
	return dialWith(ctx, node, nil)
}

// dialAsProvider claims to be Microsoft's JMS factory.
func dialAsProvider(ctx context.Context, node *harness.Node) (*connection, error) {
	return dialWith(ctx, node, map[string]any{"com.microsoft:is-client-provider": true})
}

func dialWith(ctx context.Context, node *harness.Node, properties map[string]any) (*connection, error) {
	conn, err := amqp.Dial(ctx, "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous(), Properties: properties})
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	return &connection{session, conn}, err
}

func dialWebSocket(ctx context.Context, node *harness.Node) (*connection, error) {
	//nolint:bodyclose // The library closes the body.
	socket, _, err := websocket.Dial(ctx, "ws://"+node.Addr+"/$servicebus/websocket", &websocket.DialOptions{Subprotocols: []string{"amqp"}})
	if err != nil {
		return nil, err
	}
	conn, err := amqp.NewConn(ctx, websocket.NetConn(ctx, socket, websocket.MessageBinary), &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	return &connection{session, conn}, err
}

func (c *connection) request(ctx context.Context, address string, properties map[string]any, body any) error {
	replyTo := "replies-" + address
	sender, err := c.NewSender(ctx, address, nil)
	if err != nil {
		return outcomeOfAMQP(err)
	}
	defer sender.Close(ctx)
	receiver, err := c.NewReceiver(ctx, address, &amqp.ReceiverOptions{TargetAddress: replyTo})
	if err != nil {
		return outcomeOfAMQP(err)
	}
	defer receiver.Close(ctx)
	request := &amqp.Message{Properties: &amqp.MessageProperties{MessageID: "1", ReplyTo: &replyTo}, ApplicationProperties: properties, Value: body}
	if err := sender.Send(ctx, request, nil); err != nil {
		return outcomeOfAMQP(err)
	}
	reply, err := receiver.Receive(ctx, nil)
	if err != nil {
		return outcomeOfAMQP(err)
	}
	for _, name := range []string{"statusCode", "status-code"} {
		if status, found := reply.ApplicationProperties[name].(int32); found {
			return outcomeOfStatus(int(status), reply.ApplicationProperties)
		}
	}
	return errors.New("the reply has no status")
}

func (c *connection) putToken(ctx context.Context, audience, token string) error {
	return c.request(ctx, "$cbs", map[string]any{"operation": "put-token", "type": "servicebus.windows.net:sastoken", "name": "sb://localhost/" + audience}, token)
}

func (c *connection) senderVia(ctx context.Context, via, destination string) (*amqp.Sender, error) {
	return c.NewSender(ctx, via, &amqp.SenderOptions{Properties: map[string]any{"com.microsoft:transfer-destination-address": destination}})
}

func fetch(ctx context.Context, node *harness.Node, method, path, body string, header http.Header) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+node.Addr+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	status, text, err := harness.Fetch(request)
	if err != nil {
		return err
	}
	return outcomeOfStatus(status, text)
}
