package logstore

import (
	"errors"
	"os"
	"path/filepath"

	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

func openWAL(folder string, options Options) (backend, error) {
	if !options.Create {
		// Without its list of segments the library would start a new log, and delete the old one.
		if _, err := os.Stat(filepath.Join(folder, metadb.FileName)); err != nil {
			return nil, err
		}
		if err := unsealTail(folder); err != nil {
			return nil, err
		}
	}
	return wal.Open(folder, wal.WithLogger(options.Logger), wal.WithSegmentSize(segmentBytes))
}

// unsealTail recovers from a crash that came while raft-wal was closing its last segment. The library
// would take that segment for the open one, and refuse every append from then on. The seal may be
// torn, so the entries are copied to a new segment, which takes the old one's place in one step.
func unsealTail(folder string) (err error) {
	var meta metadb.BoltMetaDB
	defer func() { err = errors.Join(err, meta.Close()) }()
	state, err := meta.Load(folder)
	if err != nil {
		return err
	} else if len(state.Segments) == 0 {
		return errors.New(metadb.FileName + " lists no segment")
	}
	filer, info := segment.NewFiler(folder, fs.New()), &state.Segments[len(state.Segments)-1]
	tail, err := filer.RecoverTail(*info)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tail.Close()) }()
	if sealed, _, err := tail.Sealed(); !sealed || !info.SealTime.IsZero() {
		return err
	}
	var entries []types.LogEntry
	for index := info.MinIndex; index <= tail.LastIndex(); index++ {
		data, err := tail.GetLog(index)
		if err != nil {
			return err
		}
		entries = append(entries, types.LogEntry{Index: index, Data: data.Bs})
	}
	old, err := os.Stat(filepath.Join(folder, segment.FileName(*info)))
	if err != nil {
		return err
	}
	info.ID, info.BaseIndex, info.SizeLimit = state.NextSegmentID, info.MinIndex, uint32(old.Size())+segmentBytes/16
	state.NextSegmentID++
	// An earlier attempt may have left its copy.
	if err := filer.Delete(info.BaseIndex, info.ID); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	replacement, err := filer.Create(*info)
	if err != nil {
		return err
	}
	if err := errors.Join(replacement.Append(entries), replacement.Close()); err != nil {
		return err
	}
	return meta.CommitState(state)
}
