//go:build overload

package overload

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"raftbus/cmd/raftbus/client"
	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/test/greedy"
	"raftbus/test/harness"
)

var (
	threeNodes = machines{nodes: 3, memory: 1024 * mebibyte}
	smallNode  = machines{nodes: 1, memory: 512 * mebibyte}
	smallDisk  = machines{nodes: 1, memory: 1024 * mebibyte, disk: 900 * mebibyte}
)

func TestConcurrentBatchesToAWideTopic(t *testing.T) {
	atBothVersions(t, threeNodes, func(t *testing.T, w *world) {
		topic := w.run(greedy.WideTopic(greedy.Full))
		expectRefusal(t, topic, "memory", "wide-topic")
		if topic.Tally().Accepted == 0 {
			t.Error("not even one batch was accepted")
		}
		w.restart(topic)
		w.beside(func() { w.remove(topic) })
	})
}

func TestConcurrentBatchesOfTheMostMessages(t *testing.T) {
	atBothVersions(t, threeNodes, func(t *testing.T, w *world) {
		queue := w.run(greedy.LongBatches(greedy.Full))
		if w.version == fsm.Version1 {
			if tally := queue.Tally(); tally.Accepted > 0 || !strings.Contains(tally.Refusal, "upgrade finalize") {
				t.Errorf("version 1 gave %+v", tally)
			}
			return
		}
		expectRefusal(t, queue, "memory", "long-batches")
		if queue.Tally().Accepted == 0 {
			t.Error("not even one batch was accepted")
		}
	})
}

func TestSubscriptionsWithNoReceiver(t *testing.T) {
	atBothVersions(t, smallNode, func(t *testing.T, w *world) {
		topic := w.run(greedy.AbsentReceivers(greedy.Full))
		expectRefusal(t, topic, "memory", "absent-receivers")
		if w.Nodes[0].Metric("raftbus_memory_refusals_total") == 0 {
			t.Error("the metrics count no refusal")
		}
		w.restart(topic)
		w.remove(topic)
	})
}

// Every kind of entity state stops at the budget, also when several entities have it in turn.
func TestOneRunawayAfterAnother(t *testing.T) {
	atBothVersions(t, smallNode, func(t *testing.T, w *world) {
		var last *greedy.Client
		for _, shape := range []func(greedy.Size) greedy.Shape{greedy.ManySessions, greedy.DuplicateIDs, greedy.AbsentReceivers} {
			last = w.run(shape(greedy.Full))
			expectRefusal(t, last, "memory")
		}
		if memory := w.status().Memory; memory.StateBytes > memory.BudgetBytes {
			t.Errorf("the state is over its budget: %+v", memory)
		}
		w.restart(last)
	})
}

func TestTransactionIsCountedAsAWhole(t *testing.T) {
	atBothVersions(t, smallNode, func(t *testing.T, w *world) {
		shape := greedy.WideTransaction(greedy.Full)
		topic := w.run(shape)
		const changedBytes = 5 * model.MaxSubscriptions * 30_000
		if w.version == fsm.Version1 || topic.Tally().Refused > 0 {
			expectRefusal(t, topic, "copies")
		} else if size := w.entity(topic, shape.Name).SizeInBytes; size < changedBytes {
			t.Errorf("the topic took the transaction, and counts only %d bytes", size)
		}
	})
}

func TestChangedCopiesOnASmallDisk(t *testing.T) {
	atBothVersions(t, smallDisk, func(t *testing.T, w *world) {
		// A full disk stops the bystander's sends too, so this has none.
		topic := w.create(greedy.ChangedCopies(greedy.Full))
		w.load(topic)
		if w.version == fsm.Version1 {
			// Such a batch is too much at once, but smaller ones can still fill the disk.
			expectRefusal(t, topic, "finalize")
			w.remove(topic)
			topic = w.create(greedy.SmallChangedBatches(greedy.Full))
			w.load(topic)
		}
		expectRefusal(t, topic, "disk")
		w.Nodes[0].Restart()
		w.verify(topic)
		w.remove(topic)
		w.awaitEmptyDisk()
	})
}

func TestChangedCopiesGiveTheirDiskBack(t *testing.T) {
	atBothVersions(t, smallDisk, func(t *testing.T, w *world) {
		const subscriptions = 70
		shape := greedy.SmallChangedBatches(func(most int) int { return most * subscriptions / 100 })
		topic := w.create(shape)
		w.load(topic)
		if accepted := topic.Tally().Accepted; accepted < 100 {
			t.Fatalf("only %d messages were accepted", accepted)
		}
		for i := range subscriptions {
			harness.Must(t, w.Nodes[0].Call(t.Context(), http.MethodDelete, client.Endpoint("entity", greedy.Subscription(shape.Name, i)), nil, nil))
		}
		w.awaitEmptyDisk()
	})
}

// awaitEmptyDisk also requires sends to work again.
func (w *world) awaitEmptyDisk() {
	w.t.Helper()
	harness.Eventually(w.t, "the disk to come back", func() error {
		if used := float64(w.disk) - w.Nodes[0].Metric("raftbus_disk_free_bytes"); used > 100*mebibyte {
			return fmt.Errorf("%.0f MiB are in use", used/mebibyte)
		}
		return nil
	})
	w.WaitMetric("raftbus_sends_refused", 0)
	w.beside(func() {})
}

func TestForwardingThatMultiplies(t *testing.T) {
	atBothVersions(t, smallNode, func(t *testing.T, w *world) {
		for _, shape := range []func(greedy.Size) greedy.Shape{greedy.ForwardingCycle, greedy.DeadLetterCycle} {
			topic := w.run(shape(greedy.Full))
			if w.version == fsm.Version1 {
				expectRefusal(t, topic, "copies", "finalize")
			}
			if memory := w.status().Memory; memory.StateBytes > memory.BudgetBytes {
				t.Errorf("the state is over its budget: %+v", memory)
			}
			w.restart(topic)
			w.remove(topic)
		}
	})
}

// The benchmark measures these pauses. Here the node must answer, store each message once, and keep its term.
func TestLongWorkIsAnsweredOnce(t *testing.T) {
	atBothVersions(t, machines{nodes: 1, memory: 1024 * mebibyte}, func(t *testing.T, w *world) {
		term := w.status().Term
		for _, shape := range []func(greedy.Size) greedy.Shape{greedy.LikeFilters, greedy.EqualityFilters, greedy.CorrelationFilters, greedy.DueTogether} {
			entities := w.run(shape(greedy.Full))
			if tally := entities.Tally(); tally.Accepted == 0 || tally.Refused > 0 {
				t.Errorf("%s: %+v", shape(greedy.Full).Name, tally)
			}
			w.remove(entities)
		}
		if now := w.status().Term; now != term {
			t.Errorf("the term went from %d to %d", term, now)
		}
	})
}

// A node keeps its old state until the new one is whole.
func TestFullNodeInstallsASnapshot(t *testing.T) {
	w := start(t, machines{nodes: 3, memory: smallNode.memory, version: fsm.Version2})
	for _, shape := range []func(greedy.Size) greedy.Shape{greedy.ManySessions, greedy.AbsentReceivers, greedy.DuplicateIDs} {
		expectRefusal(t, w.run(shape(greedy.Full)), "memory")
	}
	behind := w.Followers()[0]
	// These make every node take a snapshot of the full state, and then make the others drop the log that follows it.
	bodies := w.create(greedy.DueTogether(func(most int) int { return most * 3 / 5 }))
	outrun := func(n *harness.Node, index float64) {
		harness.Eventually(t, n.Name+" to drop its log", func() error {
			w.load(bodies)
			if first := n.Metric("raftbus_log_first_index"); first <= index {
				return fmt.Errorf("it starts at %.0f", first)
			}
			return nil
		})
	}
	outrun(behind, behind.Metric("raftbus_applied_index"))
	behind.Kill()
	outrun(w.Leader(), w.Leader().Metric("raftbus_applied_index"))
	behind.Restart()
	if behind.Metric("raftbus_snapshot_installs_total") == 0 {
		t.Error("the node caught up without a snapshot")
	}
	w.beside(func() {})
}

// Under an rlimit, memory that the heap has once used never comes back to the rest of the process.
func TestLargeBodiesAfterAFullHeap(t *testing.T) {
	m := smallNode
	m.version = fsm.Version2
	w := start(t, m)
	rules := w.run(greedy.CorrelationFilters(greedy.Full))
	if refusal := rules.Tally().Refusal; !strings.Contains(refusal, "memory") {
		t.Errorf("the rules were not refused for lack of memory: %q", refusal)
	}
	w.remove(rules)
	w.run(greedy.DueTogether(greedy.Full))
}

func TestVersion1RefusesWhatOnlyVersion2CanDoInSteps(t *testing.T) {
	m := smallNode
	m.version = fsm.Version1
	w := start(t, m)
	for _, shape := range []func(greedy.Size) greedy.Shape{greedy.HeavyFilters, greedy.DueOnWideTopic, greedy.ForwardingGraph} {
		entities := w.run(shape(greedy.Full))
		expectRefusal(t, entities, "finalize")
		w.remove(entities)
	}
}
