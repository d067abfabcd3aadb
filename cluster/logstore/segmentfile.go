package logstore

import (
	"os"

	"raftbus/snapshots/durable"
)

const (
	// smallAppendBytes is the size up to which a sync costs more than the bytes that it writes.
	smallAppendBytes = 16 << 10
	zeroedAheadBytes = 256 << 10
)

var zeros [zeroedAheadBytes]byte

// segmentFile makes the sync of a small append one write to the disk.
//
// A segment's space is allocated ahead, but the first write to each block still changes the file
// system's records, which the sync must then write too. So a small append that reaches new blocks
// fills the next ones with zeros, which is what they read as already. The appends that follow only overwrite.
type segmentFile struct {
	*os.File
	size int64
	// zeroedTo is where the zeros end that were written last.
	zeroedTo int64
}

func openSegmentFile(path string) (*segmentFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	return &segmentFile{File: file, size: info.Size()}, err
}

// WriteAt relies on raft-wal writing only at the end of what the segment holds.
func (f *segmentFile) WriteAt(data []byte, offset int64) (int, error) {
	if end := offset + int64(len(data)); len(data) <= smallAppendBytes && end > f.zeroedTo && end < f.size {
		f.zeroedTo = min(end+zeroedAheadBytes, f.size)
		if _, err := f.File.WriteAt(zeros[:f.zeroedTo-end], end); err != nil {
			return 0, err
		}
	}
	return f.File.WriteAt(data, offset)
}

// Sync leaves out the file's times where it can, since they too would cost a second write.
func (f *segmentFile) Sync() error { return syncData(f.File) }

// cachedSegments are the two newest, which a follower that is a little behind may still need.
//
// Older ones leave the page cache, so that the next segment is written into their memory. Otherwise
// a log of large bodies takes new memory from the kernel all the time, which can cost more than the
// write itself, above all in a virtual machine. raft-wal opens one segment for writing at a time.
type cachedSegments struct{ previous, newest *segmentFile }

func (c *cachedSegments) add(file *segmentFile) {
	if c.previous != nil {
		// This fails only if the segment has been closed, which its deletion does.
		if raw, err := c.previous.SyscallConn(); err == nil {
			_ = raw.Control(durable.DropCached)
		}
	}
	c.previous, c.newest = c.newest, file
}
