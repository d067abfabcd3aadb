package filter

import (
	"encoding/binary"
	"math/bits"

	"raftbus/fsm/message"
)

// key is a hash that names a list of the Index. It is the same on every replica,
// because the work that a message costs depends on which keys are equal.
type key uint64

// The keys that are not hashes.
const (
	// alwaysTried lists true filters, and SQL filters that have no shape.
	alwaysTried key = iota + 1
	// neverTried lists false filters.
	neverTried
	// everyCorrelation lists all correlation filters.
	everyCorrelation
)

func (k key) with(word uint64) key {
	const odd = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(uint64(k)*odd^word^0xa5a5a5a5a5a5a5a5, odd)
	return key(high ^ low)
}

// withText reads only the two ends of a long text, so that it takes a bounded time.
func (k key) withText(s string) key {
	const end = 128
	k = k.with(uint64(len(s)))
	for i := 0; i+8 <= len(s); i += 8 {
		if i == end {
			i = max(i, (len(s)-end)&^7)
		}
		k = k.with(binary.LittleEndian.Uint64([]byte(s[i : i+8])))
	}
	var last [8]byte
	copy(last[:], s[len(s)&^7:])
	return k.with(binary.LittleEndian.Uint64(last[:]))
}

func (k key) withValue(v message.Value) key {
	return k.with(uint64(v.Kind)).with(v.Bits).withText(v.Text)
}
