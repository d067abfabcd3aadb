package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

// An entry is a checksum of the rest, a format version, a stamp, and any number of batches.
const (
	entryFormat     = 1
	entryHeaderSize = 4 + 1 + 8
)

// ErrChecksum reports an entry or snapshot whose bytes have changed since they were written.
var ErrChecksum = errors.New("checksum mismatch")

// batch is a run of consecutive commands from one node's stream.
type batch struct {
	epoch        Epoch
	first, count uint64
	commands     []byte
}

// BatchOverhead is the most that AppendBatch adds to the commands.
const BatchOverhead = 4 * binary.MaxVarintLen64

func (b *batch) codeNumbers(c *codec.Coder) {
	codec.Uint(c, &b.epoch)
	codec.Uint(c, &b.first)
	codec.Uint(c, &b.count)
}

func (b *batch) code(c *codec.Coder) {
	b.codeNumbers(c)
	codec.Bytes(c, &b.commands)
	c.Require(b.count <= uint64(len(b.commands)))
}

// AppendBatch frames count commands made by AppendCommand, in any number of pieces. A stream is numbered
// from 1. Epoch 0 carries commands that belong to no stream and get no Outcome.
func AppendBatch(buffer []byte, epoch Epoch, first uint64, count int, commands ...[]byte) []byte {
	c := codec.Encoder(buffer)
	(&batch{epoch: epoch, first: first, count: uint64(count)}).codeNumbers(c)
	codec.Joined(c, commands)
	return c.Buffer()
}

// eachBatch reads the framing of batches, and ends with the first error.
func eachBatch(batches []byte) iter.Seq2[batch, error] {
	return func(yield func(batch, error) bool) {
		for c := codec.Decoder(batches); len(c.Buffer()) > 0; {
			var next batch
			next.code(c)
			if !yield(next, c.Err()) {
				return
			}
		}
	}
}

// CountCommands counts those in batches, without decoding them.
func CountCommands(batches []byte) (count int) {
	for next, err := range eachBatch(batches) {
		if err == nil {
			count += int(next.count)
		}
	}
	return count
}

// SealEntry makes a log entry. Without batches it only moves time on.
func SealEntry(stamp message.Time, batches ...[]byte) []byte {
	header := binary.BigEndian.AppendUint64(append(make([]byte, 4, entryHeaderSize), entryFormat), uint64(stamp))
	// Unlike make, Join does not clear the memory that it is about to fill.
	entry := bytes.Join(append([][]byte{header}, batches...), nil)
	binary.BigEndian.PutUint32(entry, crc32.Checksum(entry[4:], codec.Castagnoli))
	return entry
}

func openEntry(entry []byte) (stamp message.Time, batches []byte, err error) {
	if len(entry) < entryHeaderSize || binary.BigEndian.Uint32(entry) != crc32.Checksum(entry[4:], codec.Castagnoli) {
		return 0, nil, ErrChecksum
	}
	if entry[4] != entryFormat {
		return 0, nil, fmt.Errorf("entry format %d: %w", entry[4], ErrNewerFormat)
	}
	return message.Time(binary.BigEndian.Uint64(entry[5:])), entry[entryHeaderSize:], nil
}

// UnnumberedCommands lists those of an entry's commands that belong to no stream, up to the first that does not decode.
func UnnumberedCommands(entry []byte) (commands []Command) {
	_, batches, err := openEntry(entry)
	if err != nil {
		return nil
	}
	for next, err := range eachBatch(batches) {
		if err != nil || next.epoch != 0 {
			continue
		}
		c := codec.Decoder(next.commands)
		for range next.count {
			command, err := commandLayouts.decode(c, SupportedVersion)
			if err != nil {
				return commands
			}
			commands = append(commands, command)
		}
	}
	return commands
}
