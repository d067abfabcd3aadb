package fsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/table"
)

// A snapshot is a series of sections. A section is chunks of whole rows, closed by an
// empty chunk. A chunk is its length, a checksum that covers all chunks so far, and the rows.
const (
	chunkHeaderSize = 8
	chunkTarget     = 64 << 10
	// largestChunk is far above chunkTarget plus any one row.
	largestChunk = 16 << 20
)

// snapshotStream has either a writer or a reader. After the first error it does nothing.
type snapshotStream struct {
	writer   io.Writer
	reader   io.Reader
	version  uint32
	checksum uint32
	written  int64
	err      error
}

func (s *snapshotStream) writeChunk(rows []byte) {
	s.checksum = crc32.Update(s.checksum, codec.Castagnoli, rows)
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(rows))), s.checksum)
	for _, part := range [...][]byte{header, rows} {
		if s.err == nil && len(part) > 0 {
			var count int
			count, s.err = s.writer.Write(part)
			s.written += int64(count)
		}
	}
}

func (s *snapshotStream) read(size uint32) []byte {
	data := make([]byte, size)
	if _, s.err = io.ReadFull(s.reader, data); errors.Is(s.err, io.EOF) {
		s.err = io.ErrUnexpectedEOF
	}
	return data
}

// readChunk returns nothing at the end of a section or after an error.
func (s *snapshotStream) readChunk() []byte {
	if s.err != nil {
		return nil
	}
	header := s.read(chunkHeaderSize)
	size := binary.BigEndian.Uint32(header)
	if s.err == nil && size > largestChunk {
		s.err = ErrChecksum
	}
	if s.err != nil {
		return nil
	}
	rows := s.read(size)
	if s.checksum = crc32.Update(s.checksum, codec.Castagnoli, rows); s.err == nil && s.checksum != binary.BigEndian.Uint32(header[4:]) {
		s.err = ErrChecksum
	}
	if s.err != nil {
		return nil
	}
	return rows
}

func (s *snapshotStream) encoder(buffer []byte) *codec.Coder {
	c := codec.Encoder(buffer)
	c.SetVersion(max(s.version, Version1))
	return c
}

// section writes the rows that all yields, or reads rows and passes each to add.
func section[T any](s *snapshotStream, all iter.Seq[T], add func(T), code func(*codec.Coder, *T)) {
	var row, zero T
	if s.reader != nil {
		for rows := s.readChunk(); len(rows) > 0; rows = s.readChunk() {
			c := codec.Decoder(rows)
			c.SetVersion(s.version)
			for len(c.Buffer()) > 0 && s.err == nil {
				row = zero
				code(c, &row)
				if s.err = c.Err(); s.err == nil {
					add(row)
				}
			}
		}
		return
	}
	c := s.encoder(nil)
	for row = range all {
		code(c, &row)
		if c.Needed() > c.Version() {
			s.err = fmt.Errorf("%w: a %T holds what version %d cannot", ErrInvariant, row, s.version)
		}
		if len(c.Buffer()) >= chunkTarget {
			s.writeChunk(c.Buffer())
			c = s.encoder(c.Buffer()[:0])
		}
		if s.err != nil {
			return
		}
	}
	if len(c.Buffer()) > 0 {
		s.writeChunk(c.Buffer())
	}
	s.writeChunk(nil)
}

func valueSection[T any](s *snapshotStream, value *T, code func(*codec.Coder, *T)) {
	section(s, slices.Values([]T{*value}), func(read T) { *value = read }, code)
}

func listSection[T any](s *snapshotStream, list *[]T, code func(*codec.Coder, *T)) {
	section(s, slices.Values(*list), func(row T) { *list = append(*list, row) }, code)
}

func treeSection[T any](s *snapshotStream, rows tree[T], code func(*codec.Coder, *T)) {
	section(s, rows.Scan, func(row T) { rows.Load(row) }, code)
}

func rowSection[V any](s *snapshotStream, t *table.Table[V], code func(*codec.Coder, *table.Row[V])) {
	section(s, t.From(table.Key{}), func(row table.Row[V]) { t.Set(row.Key, row.Value) }, code)
}

func tableSection[V any](s *snapshotStream, t *table.Table[V], code func(*codec.Coder, *V)) {
	rowSection(s, t, func(c *codec.Coder, row *table.Row[V]) {
		codeKey(c, &row.Key)
		code(c, &row.Value)
	})
}

func codeKey(c *codec.Coder, key *table.Key) {
	codec.Uint(c, &key.Run)
	codec.Uint(c, &key.Number)
}
