package commands

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
	"raftbus/transport/jsonl"
)

// slowLink returns a loopback address that leads to target, with a delay for each piece that is passed on.
func slowLink(t *testing.T, target string, delay time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		defer to.Close()
		piece := make([]byte, 64<<10)
		for {
			size, err := from.Read(piece)
			time.Sleep(delay)
			if _, writeErr := to.Write(piece[:size]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return listener.Addr().String()
}

func TestAMoveKeepsTheOrderOverASlowLink(t *testing.T) {
	t.Parallel()
	const count = 300
	options := harness.Options{Nodes: 1, Entities: harness.Entities(`"Queues": [{"Name": "carts", "Properties": {"RequiresSession": true}}, {"Name": "orders"}]`)}
	from, to := harness.Start(t, options).Nodes[0], harness.Start(t, options).Nodes[0]
	_, port, _ := net.SplitHostPort(from.Addr)
	_, slowPort, _ := net.SplitHostPort(slowLink(t, from.Addr, 15*time.Millisecond))
	source := "RAFTBUS_SOURCE_CONNECTION_STRING=" + strings.Replace(from.ConnectionString(), ":"+port, ":"+slowPort, 1)
	for name, path := range map[string]string{"session": "carts", "dead letters": "carts/$deadletterqueue", "no sessions": "orders"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, s := shellOf(t, from), shellOf(t, to, source)
			old.ok("send "+path+" --direct --jsonl", old.lines(count, func(i int) string {
				return fmt.Sprintf(`{"messageId":"%d","sessionId":"one","body":"%s"}`, i, strings.Repeat("x", 4<<10))
			}))
			s.expect(0, "Moved 300 messages", "move --wait 3s "+path)
			moved := decoded[[]jsonl.Message](s, "peek --all "+path)
			equal(t, "moved", len(moved), count)
			for i := range moved {
				sendable, err := moved[i].Sendable()
				harness.Must(t, err)
				equal(t, "order", sendable.MessageID.String(), fmt.Sprint(i))
			}
		})
	}
}
