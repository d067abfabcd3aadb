package fsm

import (
	"math/bits"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// readyWords is a row of the ready table as numbers. Those that differ most often between neighbours come first.
type readyWords [11]uint64

func (w *readyWords) set(row *table.Row[record]) {
	r := &row.Value
	w[0], w[1], w[2], w[3], w[4] = uint64(r.size), uint64(r.blob), uint64(r.enqueuedAt), uint64(r.expiresAt), uint64(r.session)
	w[5], w[6], w[7], w[8] = uint64(r.topicSequence), row.Key.Number, row.Key.Run, uint64(r.patch)
	w[9] = uint64(r.deliveries)<<24 | uint64(r.hops)<<16 | uint64(r.cause)<<8 | uint64(r.flags)
	// The size of a patch is zero at version 1, so no mask names this word, which that version does not have.
	w[10] = uint64(r.patchSize)
}

func (w *readyWords) row() table.Row[record] {
	return table.Row[record]{Key: table.Key{Number: w[6], Run: w[7]}, Value: record{
		size: uint32(w[0]), blob: model.BlobID(w[1]), enqueuedAt: message.Time(w[2]), expiresAt: message.Time(w[3]),
		session: sessionID(w[4]), topicSequence: int64(w[5]), patch: model.BlobID(w[8]), patchSize: uint32(w[10]),
		deliveries: uint32(w[9] >> 24), hops: uint8(w[9] >> 16), cause: model.Cause(w[9] >> 8), flags: recordFlags(w[9]),
	}}
}

// advance turns a row into the likeliest next one: the following message of the same batch.
func (w *readyWords) advance() {
	w[1]++
	w[6]++
}

// readySection holds the bulk of a backlog, and so decides what a snapshot and a start cost.
func readySection(s *snapshotStream, ready *table.Table[record]) {
	var words, expected readyWords
	rowSection(s, ready, func(c *codec.Coder, row *table.Row[record]) {
		expected.advance()
		words.set(row)
		codeDifferences(c, words[:], expected[:])
		if c.Decoding() {
			*row = expected.row()
			words.set(row)
			c.Require(row.Value.cause < model.CauseCount && words == expected)
		}
	})
}

// codeDifferences codes a row of up to 16 words as a mask of those that differ from what
// the row before suggests, and then those differences. It leaves the row in expected.
func codeDifferences(c *codec.Coder, words, expected []uint64) {
	var mask uint16
	for i := range words {
		if words[i] != expected[i] {
			mask |= 1 << i
		}
	}
	codec.Uint(c, &mask)
	c.Require(mask>>len(words) == 0)
	for mask &= 1<<len(words) - 1; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros16(mask)
		difference := int64(words[i] - expected[i])
		codec.Int(c, &difference)
		expected[i] += uint64(difference)
	}
}
