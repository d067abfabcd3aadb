package compare

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"raftbus/test/harness"
)

// BenchmarkSearch times `raftbus peek` for the last of many small messages. They are several times what the node's cache holds.
func BenchmarkSearch(b *testing.B) {
	const count = 400_000
	c := harness.Start(b, harness.Options{Nodes: 1, Entities: benchQueue, Flags: []string{"--memory-limit", fmt.Sprint(1 << 30)}})
	node, padding := c.Nodes[0], strings.Repeat("x", 200)
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `{"messageId": "%d", "properties": {"shop": %d, "region": "eu"}, "body": "%s order %d."}`+"\n", i, i, padding, i)
	}
	succeed(b, node.Spawn("send", "bench", "--jsonl", harness.WriteFile(b, "orders.jsonl", lines.String())))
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
