package group

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestDrainingOutlastsASlowGateAndNotAClosedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience, entries = 3 * time.Second, 4
		b := newBacklog()
		for index := range uint64(entries) {
			b.add(index + 1)
		}
		go func() {
			for index := range uint64(entries) {
				time.Sleep(patience * 2 / 3)
				b.dropThrough(index + 1)
			}
		}()
		if err := b.drain(t.Context(), patience); err != nil || !b.isEmpty() {
			t.Fatalf("gave up on a gate that moves, at entry %d: %v", b.first.Load(), err)
		}
		b.add(entries + 1)
		if b.drain(t.Context(), patience) == nil {
			t.Fatal("drained behind a closed gate")
		}
	})
}
