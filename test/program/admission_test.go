package program

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/cmd/raftbus/client"
	"raftbus/test/harness"
)

// visit is one way of arriving at a node.
type visit struct {
	proxyHeader string
	tls         *tls.Config
}

func (v visit) dial(t *testing.T, node *harness.Node) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", node.Addr)
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	_, err = io.WriteString(conn, v.proxyHeader)
	harness.Must(t, err)
	if v.tls != nil {
		return tls.Client(conn, v.tls)
	}
	return conn
}

// get returns the status and the body, or the error. headers are "Name: value".
func (v visit) get(t *testing.T, node *harness.Node, path string, headers ...string) string {
	t.Helper()
	conn := v.dial(t, node)
	defer conn.Close()
	if len(headers) == 0 || !strings.HasPrefix(headers[0], "Host:") {
		headers = append(headers, "Host: "+node.Addr)
	}
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nAuthorization: %s\r\n%s\r\n\r\n", path, node.Token(), strings.Join(headers, "\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "error: " + err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("status %d: %s", response.StatusCode, body)
}

// send returns "sent", or why not.
func (v visit) send(t *testing.T, c *harness.Cluster) string {
	t.Helper()
	ctx := harness.Context(t)
	conn, err := amqp.NewConn(ctx, v.dial(t, c.Nodes[0]), &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(harness.KeyName, c.Key)})
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return err.Error()
	}
	sender, err := session.NewSender(ctx, "orders", nil)
	if err == nil {
		err = sender.Send(ctx, amqp.NewMessage([]byte("hello")), nil)
	}
	if err != nil {
		return err.Error()
	}
	return "sent"
}

func (v visit) mustBeServed(t *testing.T, c *harness.Cluster) {
	t.Helper()
	mustContain(t, v.get(t, c.Nodes[0], "/$api/status"), "status 200")
	if outcome := v.send(t, c); outcome != "sent" {
		t.Fatal(outcome)
	}
}

func (v visit) mustBeRefused(t *testing.T, c *harness.Cluster, remedy string) {
	t.Helper()
	for _, path := range []string{"/$api/status", "/orders?api-version=2021-05", "/health?api-version=2021-05", "/metrics", "/$servicebus/websocket"} {
		mustContain(t, v.get(t, c.Nodes[0], path), "status 403", remedy)
	}
	mustContain(t, v.send(t, c), "amqp:unauthorized-access", remedy)
	mustContain(t, v.get(t, c.Nodes[0], "/health"), "status 200")
}

func restartWith(node *harness.Node, flags ...string) {
	node.Flags = flags
	node.Restart()
}

// The clients off loopback in these tests are names in PROXY headers, from documentation ranges.
const (
	insideV1  = "PROXY TCP4 192.0.2.7 127.0.0.1 40000 5671\r\n"
	outsideV1 = "PROXY TCP6 2001:db8::7 ::1 40000 5671\r\n"
	startV2   = "\r\n\r\n\x00\r\nQUIT\n"
	// insideV2 ends with a field that the node has no use for.
	insideV2  = startV2 + "\x21\x11\x00\x10" + "\xc0\x00\x02\x07" + "\x7f\x00\x00\x01" + "\x9c\x40\x16\x27" + "\x04\x00\x01\x00"
	outsideV2 = startV2 + "\x21\x11\x00\x0c" + "\xc6\x33\x64\x07" + "\x7f\x00\x00\x01" + "\x9c\x40\x16\x27"
	localV2   = startV2 + "\x20\x00\x00\x00"
)

func TestClientNetworksAndPlaintext(t *testing.T) {
	t.Parallel()
	c, node := loneNode(t)
	secure := node.TLSConfig()
	visit{}.mustBeServed(t, c)

	restartWith(node, "--allow-network", "192.0.2.0/24")
	visit{}.mustBeRefused(t, c, "--allow-network")
	visit{tls: secure}.mustBeRefused(t, c, "127.0.0.1 is outside")
	mustContain(t, visit{proxyHeader: insideV1}.get(t, node, "/$api/status"), "status 400")
	mustContain(t, send(t, node.Client(), "refused"), "--allow-network")

	restartWith(node, "--allow-network", "192.0.2.0/24", "--trusted-proxy", "127.0.0.1")
	for _, header := range []string{insideV1, insideV2} {
		visit{header, secure}.mustBeServed(t, c)
		visit{header, nil}.mustBeRefused(t, c, "--allow-plaintext")
	}
	visit{outsideV1, secure}.mustBeRefused(t, c, "2001:db8::7 is outside")
	visit{outsideV2, secure}.mustBeRefused(t, c, "198.51.100.7 is outside")
	for _, header := range []string{"", localV2, "PROXY UNKNOWN\r\n"} {
		visit{header, secure}.mustBeRefused(t, c, "PROXY protocol header")
	}
	for _, header := range []string{"PROXY TCP4 nonsense\r\n", "PROXY " + strings.Repeat("x", 200), startV2 + "\x21\x11\x00\x01x"} {
		mustContain(t, visit{proxyHeader: header}.get(t, node, "/health"), "error: ")
	}

	restartWith(node, "--trusted-proxy", "127.0.0.0/8", "--allow-plaintext")
	visit{proxyHeader: outsideV1}.mustBeServed(t, c)
}

func TestWebPagesCannotUseTheWellKnownKey(t *testing.T) {
	t.Parallel()
	upgrade := []string{"Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="}
	for key, wellKnown := range map[string]bool{client.DevKey: true, "a-secret-key": false} {
		node := harness.Start(t, harness.Options{Nodes: 1, Key: key, Flags: []string{"--tls-name", "bus.test"}}).Nodes[0]
		// The stored key is what counts.
		node.Env = []string{"RAFTBUS_KEY=ignored-after-the-first-start"}
		node.Restart()
		node.Process().WaitOutput("RAFTBUS_KEY differs")
		for _, c := range []struct {
			host, origin string
			// These are the outcomes with the well-known key, and with a secret one.
			http, socket [2]bool
		}{
			{"localhost:5672", "", [2]bool{true, true}, [2]bool{true, true}},
			{"localhost:5672", "http://localhost:5672", [2]bool{true, true}, [2]bool{true, true}},
			{"[::1]:5672", "", [2]bool{true, true}, [2]bool{true, true}},
			{"servicebus-emulator", "", [2]bool{true, true}, [2]bool{true, true}},
			{"bus.test:443", "https://bus.test", [2]bool{true, true}, [2]bool{true, true}},
			{"localhost:5672", "https://page.example", [2]bool{false, false}, [2]bool{false, true}},
			{"localhost:5672", "http://localhost:3000", [2]bool{false, false}, [2]bool{false, true}},
			{"localhost:5672", "null", [2]bool{false, false}, [2]bool{false, true}},
			{"page.example:5672", "", [2]bool{false, true}, [2]bool{false, true}},
			{"localhost.page.example:5672", "http://localhost.page.example:5672", [2]bool{false, true}, [2]bool{false, true}},
		} {
			headers := []string{"Host: " + c.host}
			if c.origin != "" {
				headers = append(headers, "Origin: "+c.origin)
			}
			check := func(got, success string, served [2]bool) {
				want := "status 403"
				if wellKnown && served[0] || !wellKnown && served[1] {
					want = success
				}
				if !strings.HasPrefix(got, want) {
					t.Errorf("key %s, %v: want %s, got %.80s", key, headers, want, got)
				}
			}
			check(visit{}.get(t, node, "/$api/status", headers...), "status 200", c.http)
			check(visit{}.get(t, node, "/$servicebus/websocket", append(headers, upgrade...)...), "status 101", c.socket)
		}
	}
}

func TestConnectionsAndHeadersAreBounded(t *testing.T) {
	t.Parallel()
	c, node := loneNode(t, "--max-connections", "3")
	mustContain(t, visit{}.get(t, node, "/health", "Padding: "+strings.Repeat("x", 140<<10)), "status 431")

	var silent []net.Conn
	harness.Eventually(t, "silent clients to fill the node", func() error {
		silent = append(silent, visit{}.dial(t, node))
		if answer := (visit{}).get(t, node, "/$api/status"); len(silent) < 10 || !strings.Contains(answer, "--max-connections") {
			return fmt.Errorf("%.40s", answer)
		}
		return nil
	})
	mustContain(t, visit{}.get(t, node, "/health"), "status 200")
	mustContain(t, visit{}.send(t, c), "server-busy", "--max-connections")

	// The node drops them by itself, also one that began a request.
	_, err := io.WriteString(silent[0], "GET /health HT")
	harness.Must(t, err)
	for _, conn := range silent {
		if _, err := io.ReadAll(conn); err != nil {
			t.Fatalf("a silent client was not dropped: %v", err)
		}
	}
	visit{}.mustBeServed(t, c)
}
