package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

var queues = harness.Queues("orders", "held")

// smallLog makes nodes take snapshots and compact within a few hundred messages.
var smallLog = []string{"--snapshot-log-bytes", "200000"}

func metric(t *testing.T, node *harness.Node, name string) float64 {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(node.Metrics())
	if match == nil {
		t.Fatalf("%s has no metric %s", node.Name, name)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	harness.Must(t, err)
	return value
}

// lockOne sends a message to the queue "held", and returns a function that completes it under the lock taken now.
func lockOne(t *testing.T, node *harness.Node) (complete func()) {
	ctx, receiver := harness.Context(t), receiverOn(t, node, "held")
	harness.Must(t, senderOn(t, node, "held").SendMessage(ctx, &azservicebus.Message{Body: []byte("held")}, nil))
	messages, err := receiver.ReceiveMessages(ctx, 1, nil)
	harness.Must(t, err)
	return func() {
		t.Helper()
		harness.Must(t, receiver.CompleteMessage(ctx, messages[0], nil))
		if left, err := receiver.PeekMessages(ctx, 1, nil); err != nil || len(left) > 0 {
			t.Fatalf("after the complete, %d messages are left: %v", len(left), err)
		}
	}
}

func TestSurvivorsNoticeNothingWhenTheLeader(t *testing.T) {
	t.Parallel()
	for name, scenario := range map[string]struct {
		logStore      string
		fail, recover func(*harness.Node)
	}{
		"is killed":        {"bolt", (*harness.Node).Kill, (*harness.Node).Start},
		"is killed on wal": {"wal", (*harness.Node).Kill, (*harness.Node).Start},
		"freezes":          {"bolt", (*harness.Node).Pause, (*harness.Node).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			c := harness.Start(t, harness.Options{Entities: queues, Flags: append([]string{"--log-store", scenario.logStore}, smallLog...)})
			leader, survivors := c.Leader(), c.Followers()
			complete, record := lockOne(t, survivors[0]), newLedger(t)
			var senders sync.WaitGroup
			var stop atomic.Bool
			defer senders.Wait()
			defer stop.Store(true)
			var stopReceivers []func()
			for _, node := range survivors {
				record.sendFrom(node, &senders, &stop, func(err error) { t.Errorf("sending to %s: %v", node.Name, err) })
				stopReceivers = append(stopReceivers, record.receiveFrom(node))
			}
			record.awaitMore(300)
			scenario.fail(leader)
			record.awaitMore(300)
			complete()
			scenario.recover(leader)
			c.WaitHealthy()
			record.awaitMore(100)
			stop.Store(true)
			senders.Wait()
			record.settle(survivors[0], stopReceivers...)
		})
	}
}

func TestKillOfAllUnderLoad(t *testing.T) {
	t.Parallel()
	for _, logStore := range []string{"bolt", "wal"} {
		t.Run(logStore, func(t *testing.T) {
			c := harness.Start(t, harness.Options{Entities: queues, Flags: append([]string{"--log-store", logStore}, smallLog...)})
			record := newLedger(t)
			var senders sync.WaitGroup
			for _, node := range c.Nodes {
				record.sendFrom(node, &senders, new(atomic.Bool), func(error) {})
			}
			// The first snapshot follows the start.
			awaitSnapshots(t, 2, c.Nodes...)
			record.awaitMore(50)
			c.KillAll()
			senders.Wait()
			c.StartAll()
			record.settle(c.Nodes[0], record.receiveFrom(c.Nodes[1]), record.receiveFrom(c.Nodes[2]))
		})
	}
}

func awaitSnapshots(t *testing.T, count float64, nodes ...*harness.Node) {
	t.Helper()
	for _, node := range nodes {
		harness.Eventually(t, "snapshots on "+node.Name, func() error {
			if taken := metric(t, node, "raftbus_snapshot_seconds_count"); taken < count {
				return fmt.Errorf("it has taken %v", taken)
			}
			return nil
		})
	}
}

func TestNodesReturnAfterCompaction(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: queues, Flags: smallLog})
	record, behind := newLedger(t), c.Followers()[0]
	missedFrom := metric(t, c.Leader(), "raftbus_applied_index")
	behind.Kill()
	sender := senderOn(t, c.Leader(), "orders")
	for _, node := range c.Live() {
		harness.Eventually(t, "compaction on "+node.Name, func() error {
			for range 10 {
				harness.Must(t, record.send(harness.Context(t), sender))
			}
			if first := metric(t, node, "raftbus_log_first_index"); first < missedFrom+10 {
				return fmt.Errorf("its log starts at %v", first)
			}
			return nil
		})
	}
	behind.Start()
	behind.WaitHealthy()
	if metric(t, behind, "raftbus_snapshot_installs_total") == 0 {
		t.Fatal("the node caught up without a snapshot")
	}

	wiped := c.Leader()
	if wiped == behind {
		wiped = c.Followers()[0]
	}
	wiped.Kill()
	harness.Must(t, os.RemoveAll(wiped.Dir))
	wiped.Start()
	harness.Eventually(t, "the wiped node to replace its namesake", func() error {
		status, err := behind.Status()
		if err == nil && (len(status.Nodes) != 3 || status.FailureTolerance != 1) {
			return fmt.Errorf("%+v", status)
		}
		return err
	})
	wiped.WaitHealthy()
	record.settle(behind, record.receiveFrom(behind), record.receiveFrom(wiped))
}

func TestNoQuorumGivesARetryableError(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Entities: queues})
	leader, followers := c.Leader(), c.Followers()
	record, sender, ctx := newLedger(t), senderOn(t, leader, "orders"), harness.Context(t)
	harness.Must(t, record.send(ctx, sender))
	for _, node := range followers {
		node.Kill()
	}
	err := record.send(ctx, sender)
	// The SDKs retry the service's timeout.
	if refusal, found := errors.AsType[*azservicebus.Error](err); !found || refusal.Code != azservicebus.CodeTimeout {
		t.Fatalf("a send without a quorum gave %#v", err)
	}
	leader.WaitStatus("/health", http.StatusServiceUnavailable)
	leader.WaitStatus("/health/live", http.StatusOK)
	if status, err := leader.Status(); err != nil || status.Leader != "" || len(status.Nodes) != 3 {
		t.Fatalf("status without a quorum: %+v, %v", status, err)
	}

	followers[0].Start()
	c.WaitHealthy()
	harness.Eventually(t, "the same sender to recover", func() error { return record.send(ctx, sender) })
	record.settle(leader, record.receiveFrom(followers[0]))
}

func TestAnyStartOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{2, 0, 1}, {1, 2, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			c := harness.New(t, harness.Options{Entities: queues})
			for _, i := range order[:2] {
				c.Nodes[i].Start()
				c.Nodes[i].WaitStatus("/health/live", http.StatusOK)
				c.Nodes[i].WaitStatus("/health", http.StatusServiceUnavailable)
			}
			c.Nodes[order[2]].Start()
			c.WaitHealthy()
			record := newLedger(t)
			for _, node := range c.Nodes {
				harness.Must(t, record.send(harness.Context(t), senderOn(t, node, "orders")))
			}
			record.settle(c.Nodes[0], record.receiveFrom(c.Nodes[1]))
		})
	}
}

func TestLoneNode(t *testing.T) {
	t.Parallel()
	node := harness.Start(t, harness.Options{Nodes: 1, Entities: queues}).Nodes[0]
	record, sender := newLedger(t), senderOn(t, node, "orders")
	for range 20 {
		harness.Must(t, record.send(harness.Context(t), sender))
	}
	node.Restart()
	record.settle(node, record.receiveFrom(node))
	node.Stop()
}
