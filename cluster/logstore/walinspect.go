package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"

	"raftbus/snapshots/durable"
)

const knownEndName = "end.json"

// knownEnd says how far the log has reached. It is recorded at a clean stop, and soon after a segment's
// first append. The last segment only grows, since deleting from its end starts a new one. So the record stays
// true for as long as that segment is the last, also if a release that knows nothing of it has used the log since.
type knownEnd struct {
	Segment   uint64 `json:"segment"`
	LastIndex uint64 `json:"lastIndex"`
}

// inspectWAL finds the damage that raft-wal would pass over. The library trusts its list of segments,
// and deletes the files that are not on it. It takes any bad frame in the last segment for a torn
// write, and drops all that follows. The other segments need nothing here, since Open reads every entry.
func inspectWAL(folder string, finalized bool) error {
	var meta metadb.BoltMetaDB
	state, err := readSegmentList(folder, &meta)
	if err = errors.Join(err, meta.Close()); err != nil {
		return err
	}
	if err := inspectSegmentList(folder, state); err != nil {
		return fmt.Errorf("%s %w", metadb.FileName, err)
	}
	tail := state.Segments[len(state.Segments)-1]
	path := filepath.Join(folder, segment.FileName(tail))
	content, err := os.ReadFile(path)
	// A segment is listed before its file is made.
	exists := !errors.Is(err, os.ErrNotExist)
	if err != nil && exists {
		return err
	}
	end, count := frames(content).soundPart()
	last := tail.BaseIndex + count - 1

	var known knownEnd
	// The record is only evidence, so a log can do without one that is missing or damaged.
	recorded := durable.ReadRecord(filepath.Join(folder, knownEndName), &known) == nil
	if recorded && (known.Segment > tail.ID || known.Segment == tail.ID && known.LastIndex > last) {
		return fmt.Errorf("it can be read up to entry %d, but it has reached entry %d", last, known.LastIndex)
	}
	written := len(bytes.TrimRight(content, "\x00"))
	// A segment gets its full size before its first append. Only the first release would write to one that a crash had left short.
	short := exists && len(content) < int(tail.SizeLimit)
	if short && written > 0 && finalized {
		return fmt.Errorf("%s has shrunk from %d bytes to %d", filepath.Base(path), tail.SizeLimit, len(content))
	}
	torn := written > end
	if f := frames(content); torn && (f.hasBatchBeyond(end, written, last) || f.lacksNoSector(end, last) || f.hasOneFlippedBit(end)) {
		return fmt.Errorf("%s has changed after entry %d, beyond byte %d", filepath.Base(path), last, end)
	}
	if !torn && !short {
		return nil
	}
	return mendTail(path, end, max(written, end), max(len(content), int(tail.SizeLimit)))
}

func inspectSegmentList(folder string, state types.PersistentState) error {
	tail := state.Segments[len(state.Segments)-1]
	if !tail.SealTime.IsZero() || tail.ID+1 != state.NextSegmentID {
		return errors.New("does not end with the newest segment")
	}
	for i, next := range state.Segments[1:] {
		if next.BaseIndex != state.Segments[i].MaxIndex+1 || next.MinIndex != next.BaseIndex {
			return fmt.Errorf("has a gap before entry %d", next.BaseIndex)
		}
	}
	files, err := newFiler(folder).List()
	if err != nil {
		return fmt.Errorf("cannot be compared with the segments: %w", err)
	}
	for id, base := range files {
		listed := id < tail.ID || id == tail.ID && base == tail.BaseIndex
		unfinishedCopy := id == state.NextSegmentID && base == tail.MinIndex // See unsealTail.
		if !listed && !unfinishedCopy {
			return fmt.Errorf("lacks the segment that starts at entry %d", base)
		}
	}
	return nil
}

// mendTail gives the last segment its full size, and erases the remains of a torn write, which could be read as part of a later, shorter one.
func mendTail(path string, from, to, size int) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(make([]byte, to-from), int64(from))
	return errors.Join(err, file.Truncate(int64(size)), file.Sync(), file.Close())
}
