package cluster

import (
	"errors"
	"strings"
	"testing"

	"raftbus/fsm"
)

func TestACommandThatDoesNotDecodeFailsOnlyItsCaller(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	leader, followers := roles(nodes)
	follower, queue, malformed := followers[0], leader.createQueue(), &fsm.Settle{Disposition: 9}

	stream := follower.Stream()
	for _, n := range []*node{leader, follower} {
		if _, err := n.try(malformed); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Fatalf("the node that made it answered %v", err)
		}
	}
	must(t, follower.send(queue, []string{"first"}))
	if follower.Stream() != stream {
		t.Fatal("the refusal ended the node's stream")
	}

	// A node of the first release does not check its own commands.
	failed := make(chan error, 1)
	unchecked := pending{encoded: fsm.AppendCommand(nil, malformed), done: func(_ fsm.Result, err error) { failed <- err }}
	stream.mutex.Lock()
	stream.lanes.admit(malformed, false, &unchecked)
	stream.number(unchecked)
	stream.mutex.Unlock()
	if err := <-failed; !errors.Is(err, ErrUnavailable) {
		t.Fatalf("past its own node's check it gave %v", err)
	}
	must(t, follower.send(queue, []string{"second"}))
	expectContents(queue, []string{"first", "second"}, nodes...)
}

func TestAFloodForOneEntityDoesNotDelayAnother(t *testing.T) {
	const flood = 100_000
	s := newStream(&Cluster{unsent: newSignal()})
	busy, quiet := fsm.QueueID{Entity: 1}, fsm.QueueID{Entity: 2}
	s.Submit(&fsm.Attach{Receiver: 1, Queue: busy}, nil)
	settled, settledBeforeDetach, settledBeforeQuiet := 0, 0, 0
	for range flood {
		s.Submit(&fsm.Settle{Queue: busy}, func(fsm.Result, error) { settled++ })
	}
	s.Submit(&fsm.Detach{Receiver: 1}, func(fsm.Result, error) { settledBeforeDetach = settled })
	for range 100 {
		s.Submit(&fsm.Settle{Queue: quiet}, func(fsm.Result, error) { settledBeforeQuiet = settled })
	}
	s.epoch.Store(1)
	for len(s.numbered) > 0 {
		must(t, s.complete([]fsm.Outcome{{Epoch: 1, Number: s.applied + 1}}))
	}
	if settledBeforeDetach != flood || settledBeforeQuiet > flood/10 || len(s.lanes.open)+len(s.lanes.receivers) != 0 {
		t.Fatalf("the detach came after %d settlements and the other queue after %d, leaving %+v", settledBeforeDetach, settledBeforeQuiet, s.lanes)
	}
}
