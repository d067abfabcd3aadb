package protocol

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"raftbus/fsm/model"
	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/api"
)

func startSmallNode(t *testing.T) (*harness.Cluster, *harness.Node) {
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues("q"), Flags: []string{"--memory-limit", "256MiB"}})
	return cluster, cluster.Leader()
}

func dialAndWrite(t *testing.T, node *harness.Node, text string) net.Conn {
	conn, err := net.Dial("tcp", node.Addr)
	harness.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, text)
	harness.Must(t, err)
	return conn
}

func TestManyConnectionsFitInTheMemoryForThem(t *testing.T) {
	t.Parallel()
	// The node has 32 MiB for up to 1,024 connections.
	const connections, allowed = 400, 24 << 20
	frame := amqptest.EncodeFrame(0, amqptest.Composite(wire.Transfer, 0, 0), make([]byte, 60_000))
	for name, connect := range map[string]func(*testing.T, *harness.Cluster, *harness.Node){
		"half a frame": func(t *testing.T, cluster *harness.Cluster, node *harness.Node) {
			peer := signIn(t, cluster, node, 10)
			peer.Write(frame[:len(frame)/2])
		},
		"half of the headers": func(t *testing.T, _ *harness.Cluster, node *harness.Node) {
			var lines strings.Builder
			for i := range 2000 {
				fmt.Fprintf(&lines, "h%d: v\r\n", i)
			}
			dialAndWrite(t, node, "GET /q HTTP/1.1\r\n"+lines.String())
		},
		"an idle WebSocket": func(t *testing.T, _ *harness.Cluster, node *harness.Node) {
			conn := dialAndWrite(t, node, "GET /$servicebus/websocket HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
				"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
			status := make([]byte, len("HTTP/1.1 101"))
			if _, err := io.ReadFull(conn, status); string(status) != "HTTP/1.1 101" {
				t.Fatalf("the upgrade got %q: %v", status, err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, node := startSmallNode(t)
			before := liveBytes(t, cluster, node)
			for range connections {
				connect(t, cluster, node)
			}
			send(t, node.Session(), "q", text(strings.Repeat("x", 50_000)))
			grown := liveBytes(t, cluster, node) - before
			t.Logf("the heap grew by %d KiB", grown>>10)
			if grown > allowed {
				t.Errorf("%d connections take %d MiB", connections, grown>>20)
			}
		})
	}
}

func TestLongDeadLetterReasonsAreBounded(t *testing.T) {
	t.Parallel()
	const count = 60
	_, node := startSmallNode(t)
	// JSON needs six bytes for each of these.
	long := strings.Repeat("<", 30_000)
	var batch []any
	for i := range count {
		batch = append(batch, map[string]any{"properties": map[string]any{
			model.DeadLetterReason: fmt.Sprint(i, long), model.DeadLetterErrorDescription: long,
		}})
		if len(batch) == 5 {
			harness.Must(t, node.Call(t.Context(), http.MethodPost, "place?path=q/$deadletterqueue", map[string]any{"messages": batch}, nil))
			batch = nil
		}
	}
	// Together these are several times the memory for answers, so each must give its part back.
	for range 6 {
		var encoded json.RawMessage
		harness.Must(t, node.Call(t.Context(), http.MethodGet, "reasons?path=q", nil, &encoded))
		var groups api.Reasons
		harness.Must(t, json.Unmarshal(encoded, &groups))
		if len(encoded) > 4<<20 || len(groups.Reasons) < 10 || len(groups.Reasons)+int(groups.Others) != count {
			t.Fatalf("an answer of %d bytes has %d groups and %d others", len(encoded), len(groups.Reasons), groups.Others)
		}
	}
}
