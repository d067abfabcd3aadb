package group

import (
	"testing"

	"raftbus/cluster/wait"
	"raftbus/fsm"
	"raftbus/fsm/model"
)

func TestAFloodForOneEntityDoesNotDelayAnother(t *testing.T) {
	const flood = 100_000
	s := newStream(wait.NewSignal(), func() uint32 { return fsm.Version1 })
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
		if err := s.complete([]fsm.Outcome{{Epoch: 1, Number: s.applied + 1}}); err != nil {
			t.Fatal(err)
		}
	}
	if settledBeforeDetach != flood || settledBeforeQuiet > flood/10 || len(s.lanes.open)+len(s.lanes.receivers) != 0 {
		t.Fatalf("the detach came after %d settlements and the other queue after %d, leaving %+v", settledBeforeDetach, settledBeforeQuiet, s.lanes)
	}
}

func TestOnlyTheSendsToAQueueGiveWayToItsReceivers(t *testing.T) {
	const sends, behind, other = 400, 1, 2
	s := newStream(wait.NewSignal(), func() uint32 { return fsm.Version1 })
	send := func(queue model.EntityID) {
		s.SubmitBulk(&fsm.Send{Entity: queue, Messages: []fsm.Payload{{Inline: make([]byte, 1024)}}}, nil)
	}
	send(behind)
	send(other)
	s.noteEntry(&fsm.Effects{ReceiversBehind: []model.EntityID{behind}})
	for range sends {
		send(behind)
		send(other)
		s.lanes.refill(s.number)
	}
	waiting := func(queue model.EntityID) int { return len(s.lanes.open[laneKey{queue, true}].waiting) }
	if waiting(behind) < sends/5 || waiting(behind) > sends/3 || waiting(other) != 0 {
		t.Errorf("%d sends wait for the queue that is behind, and %d for the other", waiting(behind), waiting(other))
	}
}
