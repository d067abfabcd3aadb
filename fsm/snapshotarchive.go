package fsm

import (
	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// archiveSections hold the archives. Their rows can far outnumber a backlog's, so they are stored as those are.
func archiveSections(s *snapshotStream, t *tables) {
	archivedSection(s, &t.archived)
	archiveOrderSection(s, &t.archiveOrder)
	tableSection(s, &t.settlers, codeSettler)
	tableSection(s, &t.replays, codeReplayProgress)
}

// archivedWords is readyWords, and then what an archive adds.
type archivedWords [len(readyWords{}) + 3]uint64

func (w *archivedWords) set(row *table.Row[archivedRecord]) {
	r := &row.Value
	(*readyWords)(w[:]).set(&table.Row[record]{Key: row.Key, Value: r.record})
	w[11], w[12], w[13] = r.arrival, uint64(r.at), uint64(r.settler)<<8|uint64(r.outcome)
}

func (w *archivedWords) row() table.Row[archivedRecord] {
	row := (*readyWords)(w[:]).row()
	return table.Row[archivedRecord]{Key: row.Key, Value: archivedRecord{
		record: row.Value, arrival: w[11], at: message.Time(w[12]), settler: settlerID(w[13] >> 8), outcome: model.ArchiveOutcome(w[13]),
	}}
}

func archivedSection(s *snapshotStream, rows *table.Table[archivedRecord]) {
	var words, expected archivedWords
	rowSection(s, rows, func(c *codec.Coder, row *table.Row[archivedRecord]) {
		(*readyWords)(expected[:]).advance()
		expected[11]++
		words.set(row)
		codeDifferences(c, words[:], expected[:])
		if c.Decoding() {
			*row = expected.row()
			words.set(row)
			c.Require(row.Value.cause < model.CauseCount && row.Value.outcome <= model.WasExpired && words == expected)
		}
	})
}

func archiveOrderSection(s *snapshotStream, rows *table.Table[archiveArrival]) {
	var expected [4]uint64
	rowSection(s, rows, func(c *codec.Coder, row *table.Row[archiveArrival]) {
		expected[0]++
		expected[1]++
		words := [...]uint64{row.Key.Number, uint64(row.Value.sequence), uint64(row.Value.steadyAt), row.Key.Run}
		codeDifferences(c, words[:], expected[:])
		if c.Decoding() {
			row.Key = table.Key{Number: expected[0], Run: expected[3]}
			row.Value = archiveArrival{sequence: int64(expected[1]), steadyAt: message.Time(expected[2])}
		}
	})
}
