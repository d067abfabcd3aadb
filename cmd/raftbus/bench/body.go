package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"time"
)

// A body is the mark (4 bytes), the run's id (8), the sender (4), the message's number at that
// sender (8), the time it was due (8), and random filling that depends on the number.
const (
	mark       = "rbb\x01"
	headerSize = 32
	// fillingOffsets is prime, so that no two nearby messages have the same filling to compress.
	fillingOffsets = 4194301
)

// stamp identifies a message of this run.
type stamp struct {
	sender int
	number uint64
	// due counts from the start of the run.
	due time.Duration
}

// origin is whose message a body is.
type origin int

const (
	foreign origin = iota
	earlierRun
	corrupted
	own
)

// bodies writes and recognises the bodies of one run.
type bodies struct {
	id     [8]byte
	size   int
	random []byte
}

func newBodies(size int) *bodies {
	b := &bodies{size: size, random: make([]byte, fillingOffsets+size)}
	rand.Read(b.id[:])
	rand.Read(b.random)
	return b
}

func (b *bodies) filling(s stamp) []byte {
	offset := (s.number + uint64(s.sender)*100003) * uint64(b.size) % fillingOffsets
	return b.random[offset:][:b.size-headerSize]
}

// write replaces the content of buffer.
func (b *bodies) write(buffer []byte, s stamp) []byte {
	buffer = append(append(buffer[:0], mark...), b.id[:]...)
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(s.sender))
	buffer = binary.BigEndian.AppendUint64(buffer, s.number)
	buffer = binary.BigEndian.AppendUint64(buffer, uint64(s.due))
	return append(buffer, b.filling(s)...)
}

func (b *bodies) read(body []byte) (stamp, origin) {
	if len(body) < headerSize || string(body[:4]) != mark {
		return stamp{}, foreign
	}
	if !bytes.Equal(body[4:12], b.id[:]) {
		return stamp{}, earlierRun
	}
	s := stamp{
		sender: int(binary.BigEndian.Uint32(body[12:])),
		number: binary.BigEndian.Uint64(body[16:]),
		due:    time.Duration(binary.BigEndian.Uint64(body[24:])),
	}
	if !bytes.Equal(body[headerSize:], b.filling(s)) {
		return s, corrupted
	}
	return s, own
}
