package logstore

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft-wal/segment"

	"raftbus/fsm/codec"
)

const (
	segmentHeaderBytes = 32
	frameHeaderBytes   = 8
	// sectorBytes is the least that a disk writes whole or not at all.
	sectorBytes = 512
	// maxTriedHeaders is more than the frames of any append, and bounds the search in a batch that is garbage.
	maxTriedHeaders = 1100
)

// frames is the content of a raft-wal segment: a header, and then one batch for each append. A batch
// is frames of entries, perhaps an index, and a commit frame with the checksum of the batch. A frame
// is a type, three unused bytes, a length or that checksum, and a payload padded to 8 bytes.
//
// Each batch is synced before the next is written, so only the last can be torn.
type frames []byte

// batch is as much of one as can be followed from its start.
type batch struct {
	// headers are the offsets of the frames, including the one at which the batch ended or broke off.
	headers []int
	entries uint64
	// end is the offset after the last of those headers.
	end       int
	committed bool
	// cutShort means that the file ends within the batch.
	cutShort bool
	// mismatch is the stored checksum xor the computed one.
	mismatch uint32
}

func (b batch) sound() bool { return b.committed && b.mismatch == 0 }

// batchAt follows the frames from start. The first batch starts at 0, since it includes the segment's header.
func (f frames) batchAt(start int) (b batch) {
	for at := max(start, segmentHeaderBytes); at+frameHeaderBytes <= len(f); {
		b.headers, b.end = append(b.headers, at), at+frameHeaderBytes
		word := binary.LittleEndian.Uint32(f[at+4:])
		switch f[at] {
		case segment.FrameCommit:
			b.committed, b.mismatch = true, word^crc32.Checksum(f[start:at], codec.Castagnoli)
			return b
		case segment.FrameEntry:
			b.entries++
		case segment.FrameIndex:
		default:
			return b
		}
		if word > segment.MaxEntrySize {
			return b
		}
		at = b.end + (int(word)+frameHeaderBytes-1)/frameHeaderBytes*frameHeaderBytes
	}
	b.cutShort = true
	return b
}

// soundPart is the length of the run of sound batches with which the segment begins, and the number of its entries.
func (f frames) soundPart() (end int, entries uint64) {
	for b := f.batchAt(0); b.sound(); b = f.batchAt(end) {
		end, entries = b.end, entries+b.entries
	}
	return end, entries
}

// hasBatchBeyond looks between the bad batch at start and the offset written for a sound one, which
// proves that the bad one was once complete. last is the index of the entry before the bad batch.
func (f frames) hasBatchBeyond(start, written int, last uint64) bool {
	for at := max(start, segmentHeaderBytes) + frameHeaderBytes; at+frameHeaderBytes < written; {
		// An entry begins with its index, and is no shorter than its frame's header.
		index, _ := binary.Uvarint(f[at+frameHeaderBytes:])
		if f[at] != segment.FrameEntry || index <= last || index-last > uint64(at-start)/frameHeaderBytes+1 {
			at += frameHeaderBytes
			continue
		}
		b := f.batchAt(at)
		if b.sound() {
			return true
		}
		at = b.end
	}
	return false
}

// isBlankAround reports whether the sector with the offset at has only zeros from start on.
// That is what a torn write leaves of a sector that did not reach the disk.
func (f frames) isBlankAround(at, start int) bool {
	sector := at / sectorBytes * sectorBytes
	return slices.Max(f[max(sector, start):min(sector+sectorBytes, len(f))]) == 0
}

// lacksNoSector tells damage to the last batch from a torn write, however many bits have changed.
// last is the index of the entry before the batch.
func (f frames) lacksNoSector(start int, last uint64) bool {
	b := f.batchAt(start)
	if b.entries == 0 || b.cutShort {
		return false
	}
	// The first release did not erase a torn write, so what follows its last batch may be the rest of an older one.
	if index, _ := binary.Uvarint(f[b.headers[0]+frameHeaderBytes:]); index != last+1 {
		return false
	}
	for at := start; at < b.end; at = (at/sectorBytes + 1) * sectorBytes {
		if f.isBlankAround(at, start) {
			return false
		}
	}
	return true
}

// hasOneFlippedBit does the same for a batch that has zeros of its own, or whose frames cannot be
// followed. A batch that one other bit would make sound was written in full.
func (f frames) hasOneFlippedBit(start int) bool {
	at, found := f.findFlippedBit(start)
	return found && !f.isBlankAround(at, start)
}

func (f frames) findFlippedBit(start int) (at int, found bool) {
	b := f.batchAt(start)
	if b.committed {
		// A flipped bit changes a CRC by a value that depends only on the bit's distance from the end.
		commit, change := b.end-frameHeaderBytes, uint32(1)
		for distance := range 8 * (commit - start) {
			change = change>>1 ^ crc32.Castagnoli*(change&1)
			if change == b.mismatch {
				return commit - 1 - distance/8, true
			}
		}
	}
	// A flip in a header may have led the way through the frames astray.
	for _, header := range b.headers[:min(len(b.headers), maxTriedHeaders)] {
		if at, found := findFlip(f[header:header+frameHeaderBytes], func() bool { return f.batchAt(start).sound() }); found {
			return header + at, true
		}
	}
	return 0, false
}
