package program

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

// loneNode starts a cluster of one with a queue called orders.
func loneNode(t *testing.T, flags ...string) (*harness.Cluster, *harness.Node) {
	t.Helper()
	c := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("orders"), Flags: flags})
	return c, c.Nodes[0]
}

func send(t *testing.T, sdk *azservicebus.Client, body string) error {
	t.Helper()
	sender, err := sdk.NewSender("orders", nil)
	harness.Must(t, err)
	return sender.SendMessage(harness.Context(t), &azservicebus.Message{Body: []byte(body)}, nil)
}

func receive(t *testing.T, sdk *azservicebus.Client, want string) *azservicebus.ReceivedMessage {
	t.Helper()
	ctx := harness.Context(t)
	receiver, err := sdk.NewReceiverForQueue("orders", nil)
	harness.Must(t, err)
	messages, err := receiver.ReceiveMessages(ctx, 1, nil)
	harness.Must(t, err)
	if len(messages) != 1 || string(messages[0].Body) != want {
		t.Fatalf("did not receive the message %.40q", want)
	}
	harness.Must(t, receiver.CompleteMessage(ctx, messages[0], nil))
	harness.Must(t, receiver.Close(ctx))
	return messages[0]
}

func roundTrip(t *testing.T, sdk *azservicebus.Client, body string) {
	t.Helper()
	harness.Must(t, send(t, sdk, body))
	receive(t, sdk, body)
}

// expect checks how a command ended, and that its output holds each text.
func expect(t *testing.T, result harness.Result, code int, texts ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("exit status %d, want %d\n%s%s", result.Code, code, result.Stdout, result.Stderr)
	}
	mustContain(t, result.Stdout+result.Stderr, texts...)
}

func mustContain(t *testing.T, got any, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(got), text) {
			t.Fatalf("want %q in:\n%v", text, got)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
