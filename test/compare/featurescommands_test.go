package compare

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
)

const sessionQueue = "claims"

var commandFeatures = []feature{
	{"`send` N from a file", 3000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		return command(b, c, size, size, "send", "bench", "--jsonl", messageFile(b, size))
	}},
	{"`peek` N", 3000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		return command(b, c, size, size, "peek", "bench", "--all", "--jsonl")
	}},
	{"`receive` N", 3000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		return command(b, c, size, 0, "receive", "bench", "--count", fmt.Sprint(size), "--jsonl")
	}},
	{"`purge` N", 5000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		return command(b, c, size, 0, "purge", "bench", "--yes")
	}},
	{"`redrive` N", 3000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		succeed(b, frontOf(c).Spawn("send", "bench/$deadletterqueue", "--direct", "--jsonl", messageFile(b, size)))
		return command(b, c, size, size, "redrive", "bench")
	}},
	{"`move` N", 2000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		succeed(b, frontOf(c).Spawn("queue", "create", "old"))
		fill(b, c, "old", size)
		return move(b, c, size, "old", "bench")
	}},
	{"`move` N sessions of one message, with a last wait of 1 s", 50, func(b *testing.B, c *harness.Cluster, size int) func() int {
		createSessionQueue(b, c)
		succeed(b, frontOf(c).Spawn("queue", "create", "new", "--requires-session"))
		fill(b, c, sessionQueue, size)
		return move(b, c, size, sessionQueue, "new")
	}},
	{"`backup` of N", 5000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		return command(b, c, size, size, "backup", filepath.Join(b.TempDir(), "backup"))
	}},
	{"`restore` of N", 5000, func(b *testing.B, c *harness.Cluster, size int) func() int {
		fill(b, c, "bench", size)
		backup := filepath.Join(b.TempDir(), "backup")
		succeed(b, frontOf(c).Spawn("backup", backup))
		return command(b, c, size, size, "restore", backup, "--data", filepath.Join(b.TempDir(), "restored"))
	}},
}

// command is the work of one command, which handles so many messages and leaves so many in the queue bench.
func command(b *testing.B, c *harness.Cluster, handled, left int, arguments ...string) func() int {
	node := frontOf(c)
	return func() int {
		succeed(b, node.Spawn(arguments...))
		expectActive(b, c, "bench", left)
		return handled
	}
}

// move has one cluster as both source and target, so the servers' figures are the sum of the two sides.
func move(b *testing.B, c *harness.Cluster, size int, from, to string) func() int {
	connectionString := frontOf(c).ConnectionString()
	environment := []string{"RAFTBUS_CONNECTION_STRING=" + connectionString, "RAFTBUS_SOURCE_CONNECTION_STRING=" + connectionString}
	environment = append(environment, "RAFTBUS_SOURCE_CA_FILE="+harness.WriteFile(b, "ca.pem", frontOf(c).CA()))
	return func() int {
		succeed(b, harness.Spawn(b, environment, "move", from, "--to", to, "--wait", "1s"))
		expectActive(b, c, to, size)
		return size
	}
}

func createSessionQueue(b *testing.B, c *harness.Cluster) {
	succeed(b, frontOf(c).Spawn("queue", "create", sessionQueue, "--requires-session"))
}

// order is a body of about 1 KiB. It is JSON, as most are, so the commands must escape it.
func order(number int) string {
	return "[" + strings.Repeat(fmt.Sprintf(`{"order": "%09d", "item": "green tea, loose", "count": 12},`, number), 16) + "{}]"
}

func messageFile(b *testing.B, count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `{"properties": {"shop": %d, "region": "eu"}, "body": %q}`+"\n", i, order(i))
	}
	return harness.WriteFile(b, "messages.jsonl", lines.String())
}

// fill sends orders. In the queue that requires sessions, each is in a session of its own.
func fill(b *testing.B, c *harness.Cluster, queue string, count int) {
	harness.Must(b, sendMany(b, c, queue, func(i int) *amqp.Message {
		m := &amqp.Message{Data: [][]byte{[]byte(order(i))}, ApplicationProperties: map[string]any{"shop": int64(i), "region": "eu"}}
		if queue == sessionQueue {
			m.Properties = &amqp.MessageProperties{GroupID: new(fmt.Sprint(i))}
		}
		return m
	})(count))
}
