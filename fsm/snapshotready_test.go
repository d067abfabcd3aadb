package fsm

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

func readyRoundTrip(t *testing.T, ready *table.Table[record]) (size int) {
	t.Helper()
	var stored bytes.Buffer
	readySection(&snapshotStream{writer: &stored}, ready)
	size = stored.Len()
	var read table.Table[record]
	stream := &snapshotStream{reader: &stored}
	if readySection(stream, &read); stream.err != nil {
		t.Fatal(stream.err)
	}
	if !slices.Equal(slices.Collect(read.From(table.Key{})), slices.Collect(ready.From(table.Key{}))) {
		t.Fatal("other rows came back")
	}
	return size
}

func TestReadyRowsComeBackWhateverTheirValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	number := func() uint64 { return []uint64{0, 1, 2, 1 << 63, 1<<64 - 1, random.Uint64()}[random.IntN(6)] }
	var ready table.Table[record]
	for range 20_000 {
		// Without field names, so that a new field must be added here.
		ready.Set(table.Key{Run: number(), Number: number()}, record{
			model.BlobID(number()), model.BlobID(number()), message.Time(number()), message.Time(number()), int64(number()), sessionID(number()),
			uint32(number()), uint32(number()), uint32(number()), uint8(number()), model.Cause(random.IntN(int(model.CauseCount))), recordFlags(number()),
		})
	}
	readyRoundTrip(t, &ready)
}

func TestABacklogTakesAFewBytesAMessage(t *testing.T) {
	const messages = 100_000
	random := rand.New(rand.NewPCG(1, 0))
	var ready table.Table[record]
	for i := range uint64(messages) {
		ready.Set(table.Key{Run: 8, Number: 1e9 + i}, record{blob: model.BlobID(2e9 + i), enqueuedAt: message.Time(18e11 + i/50), size: 500 + random.Uint32N(1000)})
	}
	if size := readyRoundTrip(t, &ready); size > 4*messages {
		t.Fatalf("%d messages take %d bytes", messages, size)
	}
}
