package protocol

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"raftbus/test/harness"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// processFigure reads the number after a label in one of the kernel's files about the node.
func processFigure(t *testing.T, node *harness.Node, file, label string) (figure int) {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", node.Process().Pid(), file))
	harness.Must(t, err)
	_, line, _ := strings.Cut(string(content), label)
	_, err = fmt.Sscan(line, &figure)
	harness.Must(t, err)
	return figure
}

// peakMemory is the most that the node has had resident.
func peakMemory(t *testing.T, node *harness.Node) int {
	return processFigure(t, node, "status", "VmHWM:") << 10
}

// expectGrowth fails if work raises the node's peak memory by a third of what a copy for each receiver would.
func expectGrowth(t *testing.T, node *harness.Node, copiesBytes int, work func()) {
	t.Helper()
	before := peakMemory(t, node)
	work()
	after := peakMemory(t, node)
	t.Logf("the peak was %d MiB, and is now %d MiB", before>>20, after>>20)
	// The race detector keeps several bytes beside each that is used.
	if os.Getenv("RAFTBUS_TEST_RACE") != "" {
		copiesBytes *= 8
	}
	if after-before > copiesBytes/3 {
		t.Error("memory grew with the number of receivers")
	}
}

func topicOf(subscriptions int, subscription string) string {
	list := make([]string, subscriptions)
	for i := range list {
		list[i] = fmt.Sprintf(`{"Name": "s%d"%s}`, i, subscription)
	}
	return harness.Entities(`"Topics": [{"Name": "t", "Properties": {` + takesLarge + `}, "Subscriptions": [` + strings.Join(list, ",") + `]}]`)
}

func TestOneLargeMessageToManySubscribers(t *testing.T) {
	t.Parallel()
	const stalled, fast, size = 30, 20, 16_000_000
	cluster, node := startNode(t, topicOf(stalled+fast, ""))
	body := randomBytes(size)
	send(t, node.Session(), "t", amqp.NewMessage(body))
	attach := func(subscription int) *amqptest.Peer {
		peer, address := signIn(t, cluster, node, 1), fmt.Sprint("t/subscriptions/s", subscription)
		if subscription%2 == 0 {
			attachDeleting(peer, 0, address)
		} else {
			peer.AttachReceiver(0, address)
		}
		peer.Credit(0, 0, 1, false)
		return peer
	}

	expectGrowth(t, node, fast*size, func() {
		var readers sync.WaitGroup
		want := crc32.ChecksumIEEE(body)
		for i := range fast {
			peer := attach(i)
			readers.Go(func() {
				frame := peer.Expect(wire.Transfer)
				sum := crc32.ChecksumIEEE(frame.Payload[bytes.Index(frame.Payload, body[:16]):])
				for hasMore(frame) {
					frame = peer.Expect(wire.Transfer)
					sum = crc32.Update(sum, crc32.IEEETable, frame.Payload)
				}
				if sum != want {
					t.Errorf("subscriber %d got another body", i)
				}
			})
		}
		readers.Wait()
	})
	expectGrowth(t, node, stalled*size, func() {
		for i := range stalled {
			attach(fast + i).Expect(wire.Transfer)
		}
	})
}

func TestManyStalledReceiversOfMessagesJustUnderOnePart(t *testing.T) {
	t.Parallel()
	const receivers, size = 1000, 250_000
	cluster, node := startNode(t, topicOf(receivers, ""))
	send(t, node.Session(), "t", amqp.NewMessage(randomBytes(size)))
	// After a start from a snapshot the body comes from the disk, where each reader could get a copy of its own.
	node.Stop()
	node.Flags = append(node.Flags, "--snapshot-log-bytes", "65536")
	node.Restart()
	harness.Eventually(t, "a snapshot", func() error {
		found, _ := filepath.Glob(filepath.Join(node.Dir, "snapshots", "0*", "manifest.json"))
		if len(found) == 0 {
			return fs.ErrNotExist
		}
		return nil
	})
	node.Restart()
	expectGrowth(t, node, receivers*size, func() {
		// One session, so that the receivers cost the test little. Its window has a frame for each.
		peer := signIn(t, cluster, node, 0)
		for i := range receivers {
			peer.Send(0, wire.Attach, fmt.Sprint("link-", i), i, true, uint8(0), uint8(1), amqptest.Composite(wire.Source, fmt.Sprint("t/subscriptions/s", i)), amqptest.Composite(wire.Target))
			peer.Send(0, wire.Flow, 0, 0, 0, 1<<20, i, 0, 1)
		}
		for range receivers {
			peer.Expect(wire.Attach)
		}
		// The credit has become grants by the time that a later request is answered.
		expectBodies(t, node.AMQP(), "t/subscriptions/s0/$deadletterqueue")
		peer.Send(0, wire.Flow, 0, receivers, 0, 1<<20)
		for range receivers {
			peer.Expect(wire.Transfer)
		}
	})
}

// storedBytes is the size of the bodies and snapshots in a node's folder, which counts a file that they share twice.
func storedBytes(node *harness.Node) (bytes int64) {
	for _, folder := range []string{"bodies", "snapshots"} {
		_ = filepath.Walk(filepath.Join(node.Dir, folder), func(_ string, info fs.FileInfo, err error) error {
			if err == nil {
				bytes += info.Size()
			}
			return nil // Files come and go.
		})
	}
	return bytes
}

func TestChangedPropertiesLeaveTheDisk(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			t.Parallel()
			const subscriptions, messages, size = 50, 30, 30_000
			const rule = `, "Rules": [{"Name": "r", "Properties": {"FilterType": "Sql", "SqlFilter": {"SqlExpression": "1=1"}, "Action": {"SqlExpression": "SET route = 'r'"}}}]`
			// At version 1 these bytes count in no size.
			node := harness.Start(t, harness.Options{
				Nodes: 1, Entities: topicOf(subscriptions, rule), Unfinalized: true, Flags: []string{"--snapshot-log-bytes", "4194304"},
			}).Nodes[0]
			session := node.Session()
			for range messages {
				send(t, session, "t", &amqp.Message{Data: [][]byte{{1}}, ApplicationProperties: map[string]any{"large": strings.Repeat("x", size)}})
			}
			await := func(what string, holds func(int64) bool) {
				harness.Eventually(t, what, func() error {
					if bytes := storedBytes(node); !holds(bytes) {
						return fmt.Errorf("%d bytes are stored", bytes)
					}
					return nil
				})
			}
			await("the copies to reach the disk", func(bytes int64) bool { return bytes > subscriptions*messages*size/2 })
			harness.Must(t, node.Call(harness.Context(t), http.MethodDelete, "entity?path=t", nil, nil))
			if restart {
				node.Join = []string{"--expect", "1"}
				node.Restart()
			}
			await("the disk to be freed", func(bytes int64) bool { return bytes < 3<<20 })
		})
	}
}
