package protocol

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// The links together want several times the memory that the node has for bodies from the disk.
func TestManyLinksOfOneConnectionReadTheirBacklogsAboutOnce(t *testing.T) {
	t.Parallel()
	const queues, messages, size = 100, 25, 10_000
	names := make([]string, queues)
	for i := range names {
		names[i] = fmt.Sprint("q", i)
	}
	cluster := harness.Start(t, harness.Options{Nodes: 1, Entities: harness.Queues(names...), Flags: []string{"--memory-limit", "256MiB"}})
	node := cluster.Nodes[0]
	batch := "[" + strings.Repeat(`,{"Body":"`+strings.Repeat("x", size)+`"}`, messages)[1:] + "]"
	for _, name := range names {
		if status, body := request(t, node, http.MethodPost, "/"+name+"/messages", batchType, batch); status != http.StatusCreated {
			t.Fatalf("status %d: %s", status, body)
		}
	}
	peer := signIn(t, cluster, node, 0)
	for i, name := range names {
		peer.AttachReceiver(i, name)
		peer.Send(0, wire.Flow, 0, 0, 0, 1<<20, i, 0, messages)
	}
	before := processFigure(t, node, "io", "rchar:")
	// A window of a few frames makes the client slower than the disk.
	const window = 10
	for read := 0; read < queues*messages; read += window {
		peer.Send(0, wire.Flow, read, window, 0, 1<<20)
		for range window {
			if body := amqptest.Section(peer.Expect(wire.Transfer).Payload, wire.Data).Bytes(); len(body) != size {
				t.Fatalf("a body has %d bytes", len(body))
			}
		}
	}
	read := processFigure(t, node, "io", "rchar:") - before
	t.Logf("%d MB were read for %d MB", read/1e6, queues*messages*size/int(1e6))
	if read > 4*queues*messages*size {
		t.Error("bodies were read again and again")
	}
}
