package repair

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

func start(t *testing.T, nodes int, flags ...string) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Options{Nodes: nodes, Entities: harness.Queues("orders"), Flags: flags})
}

func senderOn(t *testing.T, node *harness.Node) *azservicebus.Sender {
	sender, err := node.Client().NewSender("orders", nil)
	harness.Must(t, err)
	return sender
}

func bodyOf(number int) []byte { return bytes.Repeat(fmt.Appendf(nil, "message %03d.", number), 500) }

func fill(t *testing.T, node *harness.Node, count int) {
	sender := senderOn(t, node)
	for number := range count {
		harness.Must(t, sender.SendMessage(harness.Context(t), &azservicebus.Message{Body: bodyOf(number)}, nil))
	}
}

func expectMessages(t *testing.T, node *harness.Node, count int) {
	t.Helper()
	receiver, err := node.Client().NewReceiverForQueue("orders", nil)
	harness.Must(t, err)
	for number := 0; number < count; {
		messages, err := receiver.PeekMessages(harness.Context(t), count, nil)
		if err != nil || len(messages) == 0 {
			t.Fatalf("%s has %d messages of %d: %v", node.Name, number, count, err)
		}
		for _, message := range messages {
			if !bytes.Equal(message.Body, bodyOf(number)) {
				t.Fatalf("message %d on %s is %.30q", number, node.Name, message.Body)
			}
			number++
		}
	}
}

// find waits until a file in the node's folder matches the pattern, and returns the last. It waits
// while that one is empty, as the bodies are of a snapshot that was taken before the first message.
func find(t *testing.T, node *harness.Node, pattern string) (path string) {
	t.Helper()
	harness.Eventually(t, pattern+" on "+node.Name, func() error {
		paths, err := filepath.Glob(filepath.Join(node.Dir, pattern))
		if len(paths) == 0 {
			return errors.Join(err, os.ErrNotExist)
		}
		path = paths[len(paths)-1]
		info, err := os.Stat(path)
		if err == nil && !info.IsDir() && info.Size() == 0 {
			return fmt.Errorf("%s is empty", path)
		}
		return err
	})
	return path
}

func flipBit(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content[len(content)/2] ^= 1
	return os.WriteFile(path, content, 0o600)
}

func shorten(path string) error { return os.Truncate(path, 8192) }

// awaitRepair waits until the node has set data aside that many times, and is one of three healthy voters.
func awaitRepair(t *testing.T, node *harness.Node, times int) {
	t.Helper()
	harness.Eventually(t, node.Name+" to repair itself", func() error {
		if !node.Running() {
			t.Fatalf("%s has stopped", node.Name)
		}
		if kept, _ := filepath.Glob(filepath.Join(node.Dir, "set-aside/*/reason.txt")); len(kept) != times {
			return fmt.Errorf("it has set aside %v", kept)
		}
		status, err := node.Status()
		if err == nil && (len(status.Nodes) != 3 || status.FailureTolerance != 1 || status.Problem != "") {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
}

func TestDamagedNodesRepairThemselves(t *testing.T) {
	const count = 40
	t.Parallel()
	c := harness.New(t, harness.Options{Entities: harness.Queues("orders"), Flags: []string{"--snapshot-log-bytes", "200000"}})
	c.Nodes[1].Flags = append(c.Nodes[1].Flags, "--log-store", "bolt")
	c.StartAll()
	fill(t, c.Nodes[0], count)
	repairs := map[*harness.Node]int{}
	for i, damage := range []struct {
		pattern string
		inflict func(string) error
		running bool
	}{
		{"log/*.wal", shorten, false},
		{"snapshots/0*/recent", flipBit, false},
		{"node.json", os.Remove, false},
		{"log/*.wal", os.Remove, true},
		{"log/raft.db", shorten, true},
	} {
		node := c.Nodes[i%3]
		find(t, node, damage.pattern)
		if !damage.running {
			node.Kill()
		}
		path := find(t, node, damage.pattern)
		harness.Must(t, damage.inflict(path))
		damaged, _ := os.ReadFile(path)
		if !damage.running {
			node.Start()
		}
		repairs[node]++
		awaitRepair(t, node, repairs[node])
		expectMessages(t, node, count)
		if reason, _ := os.ReadFile(find(t, node, "set-aside/*/reason.txt")); !containsAll(string(reason), filepath.Dir(path), filepath.Base(path)) {
			t.Fatalf("after damage to %s the reason is %q", path, reason)
		}
		if !damage.running && damaged != nil {
			if kept, _ := os.ReadFile(find(t, node, "set-aside/*/"+damage.pattern)); !bytes.Equal(kept, damaged) {
				t.Fatalf("%s was not kept as it was", path)
			}
		}
	}
	harness.Eventually(t, "equal hashes at one index", func() error {
		status, err := c.Nodes[0].Status()
		for _, node := range status.Nodes {
			if node.StateHash == "" || node.StateMismatch != "" || node.Comparison != status.Nodes[0].Comparison {
				return fmt.Errorf("%+v", status.Nodes)
			}
		}
		return err
	})
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func expectStop(t *testing.T, node *harness.Node, texts ...string) {
	t.Helper()
	result := node.Process().Result()
	if result.Code != 1 || !containsAll(result.Stderr, texts...) {
		t.Fatalf("%s ended with status %d, and should have said %q", node.Name, result.Code, texts)
	}
	if _, err := os.Stat(filepath.Join(node.Dir, "set-aside")); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%s set its data aside", node.Name)
	}
}

func TestDamagedMajorityStops(t *testing.T) {
	c := start(t, 3)
	fill(t, c.Nodes[0], 3)
	c.KillAll()
	log := find(t, c.Nodes[0], "log/*.wal")
	good, err := os.ReadFile(log)
	harness.Must(t, err)
	c.Nodes[2].Start()
	for _, node := range c.Nodes[:2] {
		harness.Must(t, shorten(find(t, node, "log/*.wal")))
		node.Flags = []string{"--pending-timeout", "2s"}
		node.Start()
	}
	for _, node := range c.Nodes[:2] {
		expectStop(t, node, find(t, node, "log"), filepath.Base(find(t, node, "log/*.wal")), "raftbus node recover")
		node.Flags = nil
	}

	harness.Must(t, os.WriteFile(log, good, 0o600))
	c.Nodes[0].Start()
	c.Nodes[1].Start()
	awaitRepair(t, c.Nodes[1], 1)
	expectMessages(t, c.Nodes[1], 3)
}

func TestDamagedLoneNodeStops(t *testing.T) {
	node := start(t, 1).Nodes[0]
	find(t, node, "peers.json")
	node.Kill()
	harness.Must(t, flipBit(find(t, node, "node.json")))
	node.Start()
	expectStop(t, node, find(t, node, "node.json"), "raftbus restore")
}

func TestFullDiskRefusesOnlySends(t *testing.T) {
	c := start(t, 3)
	full, other, ctx := c.Nodes[0], c.Nodes[1], harness.Context(t)
	fill(t, other, 2)
	sender := senderOn(t, other)
	send := func() error { return sender.SendMessage(ctx, &azservicebus.Message{Body: []byte("more")}, nil) }
	full.Flags = []string{"--keep-free-bytes", fmt.Sprint(int64(1) << 60)}
	full.Restart()
	harness.Eventually(t, "a refusal that names the disk", func() error {
		if err := send(); err == nil || !strings.Contains(err.Error(), "The disk of node n1 is nearly full") {
			return fmt.Errorf("the send gave %v", err)
		}
		return nil
	})
	for _, node := range []*harness.Node{full, other} {
		receiver, err := node.Client().NewReceiverForQueue("orders", nil)
		harness.Must(t, err)
		messages, err := receiver.ReceiveMessages(ctx, 1, nil)
		harness.Must(t, err)
		harness.Must(t, receiver.CompleteMessage(ctx, messages[0], nil))
		node.WaitStatus("/health", http.StatusOK)
	}
	if shown := other.Run("status").Stdout; !strings.Contains(shown, "DISK NEARLY FULL") {
		t.Fatalf("the status does not say so:\n%s", shown)
	}
	full.Flags = nil
	full.Restart()
	harness.Eventually(t, "the same sender to resume", send)
}
