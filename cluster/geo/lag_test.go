package geo

import (
	"testing"
	"time"

	"raftbus/fsm/message"
)

func TestLagStaysPreciseInBoundedMemory(t *testing.T) {
	const start, entries = message.Time(1_700_000_000_000), 1_000_000
	stampOf := func(index uint64) message.Time { return start.Add(message.Duration(index) * message.Second) }
	var book lagBook
	for index := uint64(1); index <= entries; index++ {
		book.noteEntry(index, stampOf(index))
	}
	if len(book.runs) > 4000 {
		t.Fatalf("%d entries take %d runs", entries, len(book.runs))
	}
	for _, stored := range []uint64{1, 1000, entries / 2} {
		exact := time.Duration(entries-stored-1) * time.Second
		if lag := book.measure("west", stored, entries, stampOf(entries)); lag.Entries != entries-stored || lag.Age < exact || lag.Age > exact+exact/100 {
			t.Errorf("with %d stored the lag is %+v, and its age should be %s", stored, lag, exact)
		}
	}

	// An idle hour is no lag, and a new leader goes on from the last that it heard.
	book.record(map[string]RegionLag{"west": {Stored: entries}})
	later := stampOf(entries + 3600)
	book.noteEntry(entries+2, later)
	if lag := book.measure("west", 0, entries+2, later.Add(message.Second)); lag != (RegionLag{Stored: entries, Entries: 2, Age: time.Second}) {
		t.Errorf("after an idle hour the lag is %+v", lag)
	}
}
