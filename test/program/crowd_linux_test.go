//go:build long

package program

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

// rsaCertificate returns the flags for a self-signed RSA-2048 certificate, and settings that trust it.
func rsaCertificate(t *testing.T) ([]string, *tls.Config) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Must(t, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	secret := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return []string{"--tls-cert", harness.WriteFile(t, "cert.pem", string(certificate)), "--tls-key", harness.WriteFile(t, "key.pem", string(secret))},
		&tls.Config{RootCAs: roots, ServerName: "localhost"}
}

func newSender(t *testing.T, node *harness.Node, queue string) *amqp.Sender {
	sender, err := node.Session().NewSender(harness.Context(t), queue, nil)
	harness.Must(t, err)
	return sender
}

func TestCrowdOfHandshakesCausesNoElection(t *testing.T) {
	const clients = 3000
	flags, trust := rsaCertificate(t)
	c := harness.Start(t, harness.Options{Entities: harness.Queues("orders"), Flags: flags})
	leader := c.Leader()
	// With one node down, the leader needs every heartbeat of the other.
	c.Followers()[0].Kill()
	bystander, ctx := newSender(t, leader, "orders"), harness.Context(t)
	term := leader.Metric("raftbus_term")

	sockets := make([]net.Conn, clients)
	for i := range sockets {
		sockets[i] = visit{}.dial(t, leader)
	}
	var finished, failed atomic.Int64
	began := time.Now()
	// All the hellos are made before any is sent, as they would be by clients on machines of their own.
	var made sync.WaitGroup
	made.Add(clients)
	for _, socket := range sockets {
		go func() {
			defer finished.Add(1)
			together := &gatedConn{Conn: socket, wait: sync.OnceFunc(func() { made.Done(); made.Wait() })}
			if tls.Client(together, trust).Handshake() != nil {
				failed.Add(1)
			}
		}()
	}
	made.Wait()
	var longest time.Duration
	for finished.Load() < clients {
		sent := time.Now()
		harness.Must(t, bystander.Send(ctx, amqp.NewMessage([]byte("m")), nil))
		longest = max(longest, time.Since(sent))
		time.Sleep(5 * time.Millisecond)
	}
	elections := leader.Metric("raftbus_term") - term
	t.Logf("%d handshakes took %v; the longest send took %v", clients, time.Since(began), longest)
	if elections > 0 || failed.Load() > 0 {
		t.Errorf("there were %v elections, and %d handshakes failed", elections, failed.Load())
	}
}

// gatedConn waits before it writes.
type gatedConn struct {
	net.Conn
	wait func()
}

func (c *gatedConn) Write(p []byte) (int, error) {
	c.wait()
	return c.Conn.Write(p)
}

// cappedNode is a lone node that the kernel gives no more than so many MiB, with a queue for the largest messages.
func cappedNode(t *testing.T, mebibytes int) *harness.Node {
	c := harness.New(t, harness.Options{Nodes: 1, Entities: harness.Entities(
		`"Queues": [{"Name": "orders"}, {"Name": "large", "Properties": {"MaxMessageSizeInKilobytes": 102400, "MaxSizeInMegabytes": 5120}}]`)})
	c.Nodes[0].Wrapper = []string{"prlimit", fmt.Sprint("--data=", mebibytes<<20)}
	c.StartAll()
	return c.Nodes[0]
}

func TestLargestMessagePassesOnOneGibibyte(t *testing.T) {
	node, ctx := cappedNode(t, 1024), harness.Context(t)
	body := make([]byte, 100<<20-1024)
	_, _ = rand.Read(body)
	harness.Must(t, newSender(t, node, "large").Send(ctx, amqp.NewMessage(body), nil))
	receiver, err := node.Session().NewReceiver(ctx, "large", nil)
	harness.Must(t, err)
	got, err := receiver.Receive(ctx, nil)
	harness.Must(t, err)
	if string(got.GetData()) != string(body) {
		t.Fatal("the body came back changed")
	}
}

func TestSmallNodeRefusesACrowdOfLargeSendsAndLives(t *testing.T) {
	node, ctx := cappedNode(t, 512), harness.Context(t)
	body := make([]byte, 100<<20-1024)
	_, _ = rand.Read(body)
	mustContain(t, newSender(t, node, "large").Send(ctx, amqp.NewMessage(body), nil), "memory limit allows")

	var crowd sync.WaitGroup
	var stored atomic.Int64
	for range 16 {
		sender := newSender(t, node, "large")
		crowd.Go(func() {
			for range 2 {
				if err := sender.Send(ctx, amqp.NewMessage(body[:30<<20]), nil); err == nil {
					stored.Add(1)
				} else if !strings.Contains(err.Error(), "server-busy") {
					t.Error(err)
				}
			}
		})
	}
	bystander := newSender(t, node, "orders")
	for range 50 {
		harness.Must(t, bystander.Send(ctx, amqp.NewMessage(body[:50<<10]), nil))
	}
	crowd.Wait()
	if stored.Load() == 0 {
		t.Error("none of the large messages got through")
	}
	t.Logf("%d of 32 messages of 30 MiB were stored", stored.Load())
	node.WaitHealthy()
}
