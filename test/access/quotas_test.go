package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

func expectWords(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(err), word) {
			t.Errorf("got %v, want %q in it", err, word)
		}
	}
}

func TestQuotasHoldOnlyTheirOwnersBack(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 1, "sender")
	node, ctx, token := c.Nodes[0], harness.Context(t), issuer.Token("app", nil)
	connect := func() (*connection, error) {
		conn, err := dial(ctx, node)
		harness.Must(t, err)
		t.Cleanup(func() { _ = conn.conn.Close() })
		return conn, conn.putToken(ctx, "idle", token)
	}
	first, err := connect()
	harness.Must(t, err)
	sender, err := first.NewSender(ctx, "idle", nil)
	harness.Must(t, err)
	large := amqp.NewMessage(make([]byte, 100_000))
	harness.Must(t, sender.Send(ctx, large, nil))

	// The quota finds the connection and the link that are open already.
	run(t, node, "quota", "set", "--issuer", "test", "--principal", "app", "--connections", "1", "--bytes-per-second", "100B")
	_, err = connect()
	expectWords(t, err, "status 503", "server-busy", "1 connections")
	plain, err := amqp.Dial(ctx, "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("$jwt", token)})
	harness.Must(t, err)
	select {
	case <-plain.Done():
	case <-ctx.Done():
	}
	expectWords(t, plain.Err(), "com.microsoft:server-busy")
	harness.Must(t, sender.Send(ctx, large, nil))
	expectWords(t, sender.Send(ctx, large, nil), "com.microsoft:server-busy", "100 bytes a second")
	post := func(token, body string) error {
		return fetch(ctx, node, http.MethodPost, "/$api/messages?path=idle", `{"messages":[`+body+`{"body":"x"}]}`, http.Header{"Authorization": {token}})
	}
	expectWords(t, post(token, ""), "status 503", "throttled")
	harness.Must(t, post(node.Token(), ""))

	run(t, node, "quota", "delete", "--issuer", "test", "--principal", "app")
	harness.Must(t, sender.Send(ctx, large, nil))
	run(t, node, "quota", "set", "--issuer", "test", "--principal", "app", "--connections", "1")
	harness.Must(t, first.conn.Close())
	harness.Eventually(t, "the closed connection's place", func() error {
		_, err := connect()
		return err
	})

	key := sign(createKey(t, node, "Shop", "--entity", "idle", "--rights", "send"), "idle", time.Hour)
	expectFailure(t, node.Run("quota", "set", "--key", "shop", "--messages-per-second", "1"), "could not be found")
	run(t, node, "quota", "set", "--key", "idle/shop", "--messages-per-second", "1")
	harness.Must(t, post(key, strings.Repeat(`{"body":"x"},`, 500)))
	expectWords(t, post(key, ""), "status 503", "1 messages a second")
}

func TestClosingAConnectionOnAnotherNode(t *testing.T) {
	t.Parallel()
	c, issuer := trusting(t, 3, "receiver")
	receiver, err := openReceiver(t, c.Nodes[1], issuer.Token("app", nil))
	harness.Must(t, err)
	var all api.Connections
	harness.Must(t, json.Unmarshal([]byte(run(t, c.Nodes[0], "connections", "--json")), &all))
	bystander := c.Nodes[1].AMQP()

	expectFailure(t, c.Nodes[0].Run("connections", "close", "0123456789ab"), "could not be found")
	run(t, c.Nodes[0], "connections", "close", all.Connections[0].ID)
	_, err = receiver.Receive(harness.Context(t), nil)
	if _, closed := errors.AsType[*amqp.ConnError](err); !closed {
		t.Errorf("the receiver ended with %v", err)
	}
	expectWords(t, err, "An operator has closed")
	expectLog(t, c.Nodes[0], `action="close connection" target=`+all.Connections[0].ID)
	_, err = bystander.NewSession(harness.Context(t), nil)
	harness.Must(t, err)
}
