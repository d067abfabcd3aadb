package broker

import (
	"testing"

	"raftbus/cluster/memory/fairshare"
	"raftbus/fsm/model"
)

// alone is room that no other namespace shares.
func alone(total int64) *fairshare.Part { return new(fairshare.Ledger).Part("", total) }

func TestASlowEntityLeavesRoomInTheSendBudget(t *testing.T) {
	const limit, send = 1000, 100
	b := newSendBudget(alone(limit))
	for b.admits(1, send) {
		b.take(1, send)
	}
	if b.part.Used() != limit/2 {
		t.Fatalf("one entity took %d of %d", b.part.Used(), limit)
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

func TestSendsThatAreStuckInOneNamespaceLeaveRoomForAnother(t *testing.T) {
	const limit, size = 1 << 20, 1 << 10
	ledger := new(fairshare.Ledger)
	stuck, other := newSendBudget(ledger.Part("sends", limit)), newSendBudget(ledger.Part("sends", limit))
	for entity := model.EntityID(1); stuck.admits(entity, size); entity++ {
		stuck.take(entity, size)
	}
	for other.admits(1, size) {
		other.take(1, size)
	}
	if used := other.part.Used(); used < 4*size || used > limit/10 {
		t.Fatalf("beside %d bytes that are stuck, another namespace took %d", stuck.part.Used(), used)
	}
}
