package cluster

import (
	"testing"
	"time"

	"raftbus/fsm"
	"raftbus/fsm/message"
)

func TestSchedulesAndLocksAreRightAfterTheLogsTimeWasAhead(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	leader, _ := roles(nodes)
	queue := fsm.QueueID{Entity: leader.createQueue()}
	// This is what clocks that were an hour ahead leave in the log.
	_, err := leader.raft.Propose(fsm.SealEntry(leader.Now().Add(message.Hour))).Await(t.Context())
	must(t, err)
	if offset := leader.group.ClockOffset(); offset < 59*time.Minute {
		t.Fatalf("the offset is %s", offset)
	}
	for _, n := range nodes {
		n.halt()
	}
	startAll(nodes...)
	for _, n := range nodes {
		waitFor(t, "the time to be right again", func() bool { return n.group.ClockOffset().Abs() < time.Minute })
	}

	n, watcher := nodes[0], new(observed)
	n.Observe(watcher)
	later := message.Append(nil, &message.Message{Properties: message.Properties{ScheduledAt: message.TimeOf(time.Now().Add(30 * time.Minute))}})
	n.do(&fsm.Send{Entity: queue.Entity, Messages: []fsm.Payload{{Inline: later}}})
	must(t, n.send(queue.Entity, []string{"now"}))
	n.do(&fsm.Attach{Receiver: 1, Queue: queue})
	n.do(&fsm.Credit{Receiver: 1, Limit: 2})
	must(t, n.Barrier(t.Context()))
	watcher.mutex.Lock()
	defer watcher.mutex.Unlock()
	if len(watcher.grants) != 1 || time.Until(watcher.grants[0].Envelope.LockedUntil.Std()) > 5*time.Minute {
		t.Fatalf("the receiver got %+v", watcher.grants)
	}
}
