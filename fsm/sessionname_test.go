package fsm

import (
	"slices"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func TestFinalizingDoesNoWorkForSessionsThatDifferInCase(t *testing.T) {
	const spellings = 1 << 10
	b := newBulkAt(t, Version1)
	queue := b.create("carts", func(s *model.Settings) { s.RequiresSession = true })
	var ids []string
	for bits := range spellings {
		id := []byte("abcdefghij")
		for i := range id {
			id[i] -= byte(bits >> i & 1 * ('a' - 'A'))
		}
		ids = append(ids, string(id))
		b.do(start, sendOf(queue, 1, message.Properties{SessionID: message.StringValue(string(id))}))
	}
	b.apply(b.index+1, 1, SealEntry(start, encodeBatch(0, 0, &RaiseVersion{Version2})))
	if b.work > leastShare || b.hasWork(start) {
		t.Errorf("finalizing did %d of work, or left some", b.work)
	}
	var listed []string
	for id, found := b.SessionAt(queue, 0); found; id, found = b.SessionAfter(queue, id) {
		listed = append(listed, id)
	}
	slices.Sort(ids)
	if !slices.Equal(listed, ids) {
		t.Errorf("a listing has %d of %d sessions", len(listed), len(ids))
	}
	b.audit()
}

func TestADuplicateInASessionIsKnownAfterFinalizing(t *testing.T) {
	b := newBulkAt(t, Version1)
	queue := b.create("carts", func(s *model.Settings) {
		s.RequiresSession, s.RequiresDuplicateDetection, s.EnablePartitioning = true, true, true
	})
	session := message.StringValue("Cart")
	send := sendOf(queue, 1, message.Properties{MessageID: message.StringValue("1"), SessionID: session, PartitionKey: session})
	b.do(start, send, &RaiseVersion{Version2}, send)
	if b.ready.Len() != 1 {
		t.Errorf("the queue holds %d messages", b.ready.Len())
	}
}
