package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func token(path, key string, expiry time.Time) string {
	resource := url.QueryEscape("sb://localhost/" + path)
	mac := hmac.New(sha256.New, []byte(key))
	_, _ = fmt.Fprintf(mac, "%s\n%d", resource, expiry.Unix())
	signature := url.QueryEscape(base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return fmt.Sprintf("SharedAccessSignature sr=%s&sig=%s&se=%d&skn=%s", resource, signature, expiry.Unix(), harness.KeyName)
}

func putToken(t *testing.T, conn *amqp.Conn, path, token string) (*amqp.Message, int32) {
	return call(t, conn, "$cbs", map[string]any{"operation": "put-token", "type": "jwt", "name": "amqp://localhost/" + path}, token)
}

func dialAnonymous(t *testing.T, node *harness.Node) *amqp.Conn {
	conn, err := amqp.Dial(harness.Context(t), "amqp://"+node.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()})
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestConnection(t *testing.T) {
	t.Parallel()
	cluster, node := startNode(t, harness.Queues("q", "other"))
	later := time.Now().Add(time.Hour)

	t.Run("a refused token in the form that lets Python show why", func(t *testing.T) {
		reply, status := putToken(t, dialAnonymous(t, node), "q", "e30.e30.stub")
		got := reply.ApplicationProperties
		if status != 401 || fmt.Sprint(got["errorCondition"]) != "amqp:unauthorized-access" || got["error-condition"] != nil ||
			!strings.Contains(fmt.Sprint(got["status-description"]), "neither a shared access signature nor a JSON Web Token") {
			t.Fatalf("got %v", got)
		}
	})

	for _, mechanism := range []string{"ANONYMOUS", "MSSBCBS", "none"} {
		t.Run("a token after SASL "+mechanism, func(t *testing.T) {
			peer := amqptest.Dial(t, node.Addr)
			if mechanism != "none" && peer.SASL(mechanism, nil) != 0 {
				t.Fatal("SASL failed")
			}
			peer.Open()
			peer.Begin(100)
			peer.AttachSender(0, target("$cbs"))
			peer.AttachReceiver(1, "$cbs")
			peer.Transfer(0, 0, nil, append(amqptest.Encode(
				amqptest.Composite(wire.Properties, "request-1"),
				amqptest.Described{Descriptor: wire.ApplicationProperties, Value: amqptest.Map{"operation", "put-token", "name", "sb://localhost/q"}},
			), value(token("", cluster.Key, later))...))
			expectOutcome(peer, wire.Accepted)
			peer.Sync() // the reply waits for credit
			peer.Credit(1, 0, 1, false)
			reply := peer.Expect(wire.Transfer).Payload
			if status := amqptest.Section(reply, wire.ApplicationProperties).Get("status-code"); status.Type() != wire.Int || status.Bits() != 200 {
				t.Fatalf("got the %s %d as status", status.Type(), status.Bits())
			}
			for handle, address := range []string{"q", "/Q", "amqps://localhost:5671/q"} {
				peer.AttachSender(handle+2, target(address))
			}
		})
	}

	t.Run("SASL PLAIN with a wrong key", func(t *testing.T) {
		peer := amqptest.Dial(t, node.Addr)
		if code := peer.SASL("PLAIN", []byte("\x00"+harness.KeyName+"\x00wrong")); code != 1 {
			t.Fatalf("got code %d", code)
		}
		peer.ExpectEOF()
	})

	t.Run("bad tokens open nothing", func(t *testing.T) {
		conn := dialAnonymous(t, node)
		for _, bad := range []string{
			"", "garbage", "eyJhbGciOiJub25lIn0.e30.", token("q", "wrong", later), token("q", cluster.Key, time.Now().Add(-time.Hour)),
			strings.Replace(token("other", cluster.Key, later), "other", "q", 1),
		} {
			if reply, status := putToken(t, conn, "q", bad); status != 401 {
				t.Fatalf("%q: got %v", bad, reply.ApplicationProperties)
			}
		}
		for _, address := range []string{"q", "missing"} {
			_, err := newSession(t, conn).NewSender(harness.Context(t), address, nil)
			expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "")
			_, err = newSession(t, conn).NewReceiver(harness.Context(t), address, nil)
			expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "")
		}
	})

	t.Run("a token covers its own entity only", func(t *testing.T) {
		conn := dialAnonymous(t, node)
		putToken(t, conn, "other", token("other", cluster.Key, later))
		send(t, newSession(t, conn), "other", text("allowed"))
		_, err := newSession(t, conn).NewSender(harness.Context(t), "q", nil)
		expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "")
	})

	t.Run("a token's expiry ends its links", func(t *testing.T) {
		var receiver *amqp.Receiver
		harness.Eventually(t, "an attach within a token's life", func() (err error) {
			conn := dialAnonymous(t, node)
			putToken(t, conn, "q", token("q", cluster.Key, time.Now().Add(2*time.Second)))
			receiver, err = newSession(t, conn).NewReceiver(harness.Context(t), "q", nil)
			return err
		})
		_, err := receiver.Receive(harness.Context(t), nil)
		expectCondition(t, err, amqp.ErrCondUnauthorizedAccess, "")
	})

	t.Run("a second $cbs sender is refused", func(t *testing.T) {
		peer := signIn(t, cluster, node, 100)
		peer.AttachSender(0, target("$cbs"))
		peer.Send(0, wire.Attach, "second", 1, false, nil, nil, nil, target("$cbs"))
		expectRefusal(peer, "amqp:not-allowed")
	})

	t.Run("a missing queue", func(t *testing.T) {
		peer := signIn(t, cluster, node, 100)
		peer.Send(0, wire.Attach, "link", 0, false, nil, nil, nil, target("missing"))
		expectRefusal(peer, "amqp:not-found", "The messaging entity '", "missing' could not be found.")
	})

	t.Run("heartbeats", func(t *testing.T) {
		peer := signIn(t, cluster, node, 100, nil, nil, nil, 200)
		for range 3 {
			if frame := peer.Read(); frame.Performative != wire.Unknown {
				t.Fatalf("got performative 0x%x", frame.Performative)
			}
		}
	})

	t.Run("a malformed frame closes its connection only", func(t *testing.T) {
		bystander := signIn(t, cluster, node, 100)
		bystander.AttachSender(0, target("other"))
		for want, frame := range map[string][]byte{
			"frame size limit":    {0x7f, 0xff, 0xff, 0xff, 2, 0, 0, 0},
			"unknown format code": {0, 0, 0, 9, 2, 0, 0, 0, 0xff},
			"nested deeper":       append([]byte{0, 0, 1, 8, 2, 0, 0, 0}, make([]byte, 256)...),
		} {
			peer := signIn(t, cluster, node, 100)
			peer.Write(frame)
			peer.ExpectClose(want)
		}
		bystander.Transfer(0, 0, nil, []byte{0x00, 0x53, 0x75, 0xa0, 0xff})
		expectRejection(bystander, "malformed")
		bystander.Transfer(0, 1, nil, data("fine"))
		expectOutcome(bystander, wire.Accepted)
	})
}
