package broker

import "testing"

func TestASlowEntityLeavesRoomInTheSendBudget(t *testing.T) {
	const limit, send = 1000, 100
	b := newSendBudget(limit)
	for b.admits(1, send) {
		b.take(1, send)
	}
	if b.used != limit/2 {
		t.Fatalf("one entity took %d of %d", b.used, limit)
	}
	b.take(2, limit/2)
	if !b.admits(3, send) || b.admits(3, limit/2) || b.admits(2, 1) {
		t.Fatal("a full budget must admit a small send to a quiet entity, and no other")
	}
	b.give(2, limit/2)
	b.give(1, limit/2)
	if !b.admits(1, 10*limit) || len(b.usedBy) != 0 {
		t.Fatal("an empty budget must admit any size")
	}
}
