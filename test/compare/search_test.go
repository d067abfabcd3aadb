package compare

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
)

// BenchmarkSearch times `raftbus peek` for the last of many small messages. They are several times what the node's cache holds.
func BenchmarkSearch(b *testing.B) {
	const count, batch = 400_000, 2_000
	c := harness.Start(b, harness.Options{Nodes: 1, Entities: benchQueue, Flags: []string{"--memory-limit", fmt.Sprint(1 << 30)}})
	node, padding := c.Nodes[0], strings.Repeat("x", 200)
	for first := 0; first < count; first += batch {
		messages := make([]string, batch)
		for i := range messages {
			messages[i] = fmt.Sprintf(`{"messageId": "%d", "properties": {"shop": %[1]d, "region": "eu"}, "body": "%s order %[1]d."}`, first+i, padding)
		}
		harness.Must(b, node.Call(harness.Context(b), http.MethodPost, "messages?path=bench", []byte(`{"messages": [`+strings.Join(messages, ",")+"]}"), nil))
	}
	node.Restart()
	node.WaitReady()

	rows, last := [][]string{{"Search by", "Messages a second", "Server CPU each, µs"}}, fmt.Sprint(count-1)
	for _, flag := range [][2]string{{"--message-id", last}, {"--where", "region = 'eu' AND shop = " + last}, {"--contains", "order " + last + "."}} {
		before, started := cpuTime(b, pidsOf(c)), time.Now()
		if found := succeed(b, node.Spawn("peek", "bench", "--jsonl", flag[0], flag[1])); strings.Count(found, "\n") != 1 {
			b.Fatalf("%s found %.300q", flag, found)
		}
		rows = append(rows, []string{flag[0], figure(count / time.Since(started).Seconds()), figure(microsecondsEach(cpuTime(b, pidsOf(c))-before, count))})
	}
	printTable(rows...)
}
