package commands

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/api"
)

// interrupt presses Ctrl-C, and checks what the command says as it ends.
func interrupt(t *testing.T, command *harness.Process, want ...string) {
	t.Helper()
	harness.Must(t, command.Signal(os.Interrupt))
	result := command.Result()
	for _, part := range want {
		if output := result.Stdout + result.Stderr; result.Code != 1 || !strings.Contains(output, part) || strings.Contains(output, "cannot reach") {
			t.Fatalf("want status 1 and %q, got status %d:\n%s", part, result.Code, output)
		}
	}
}

func TestAnInterruptedSearchSaysHowFarItGot(t *testing.T) {
	t.Parallel()
	waiting := make(chan struct{})
	stalling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("cursor") {
			fmt.Fprint(w, `{"messages": [{"body": "first"}], "read": 500, "left": 70, "cursor": "next"}`)
			return
		}
		close(waiting)
		<-r.Context().Done()
	}))
	defer stalling.Close()
	connection := "RAFTBUS_CONNECTION_STRING=Endpoint=sb://" + stalling.Listener.Addr().String() + ";SharedAccessKeyName=a;SharedAccessKey=b;UseDevelopmentEmulator=true"
	search := harness.Spawn(t, []string{connection}, "find", "--contains", "first", "--json")
	select {
	case <-waiting:
	case <-search.Done():
	}
	interrupt(t, search, `"first"}`+"\n]", "stopped after reading 500 messages, of which 1 matched, with about 70 left: interrupted")
}

func testInterruptedMove(s shell, node *harness.Node) {
	s.ok("queue create half-from --lock-duration 5m")
	s.ok("queue create half-to")
	s.ok("send half-from --jsonl", s.lines(3, func(int) string { return "{}" }))
	// The move goes on waiting for this one.
	harness.Must(s.T, node.Call(harness.Context(s.T), http.MethodPost, "receive?path=half-from", api.Receive{Most: 1}, nil))
	source := []string{"RAFTBUS_SOURCE_CONNECTION_STRING=" + node.ConnectionString(), "RAFTBUS_SOURCE_CA_FILE=" + harness.WriteFile(s.T, "ca.pem", node.CA())}
	move := harness.Spawn(s.T, append(source, s.env...), "move", "half-from", "--to", "half-to", "--wait", "1h")
	harness.Eventually(s.T, "two messages to move", func() error {
		if moved := s.counts("queue", "half-to").Active; moved != 2 {
			return fmt.Errorf("%d have", moved)
		}
		return nil
	})
	interrupt(s.T, move, "Moved 2 messages to half-to. Left at the source: 1 active;", "raftbus: interrupted; the same command moves the rest")
}
