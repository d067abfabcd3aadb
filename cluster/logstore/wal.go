package logstore

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
	"go.etcd.io/bbolt"

	"raftbus/snapshots/durable"
)

// walBuckets are those of raft-wal's bolt file: one for the term and the vote, and one for the list of segments.
var walBuckets = []string{metadb.StableBucket, metadb.MetaBucket}

// walLog is raft-wal, which records at a clean stop where it ended.
type walLog struct {
	*wal.WAL
	folder string
	meta   *metadb.BoltMetaDB
	logger hclog.Logger
}

func openWAL(folder string, options Options) (backend, error) {
	prepare := unsealTail
	if options.Create {
		prepare = createSegmentList
	}
	if err := prepare(folder); err != nil {
		return nil, err
	}
	meta := new(metadb.BoltMetaDB)
	log, err := wal.Open(folder, wal.WithLogger(options.Logger), wal.WithSegmentSize(segmentBytes),
		wal.WithMetaStore(meta), wal.WithSegmentFiler(newFiler(folder)))
	if err != nil {
		return nil, errors.Join(err, meta.Close())
	}
	return walLog{WAL: log, folder: folder, meta: meta, logger: options.Logger}, nil
}

func (w walLog) Close() error {
	// The segment is read first. If a write comes between the two, the record names a segment that is no longer the last.
	state, stateErr := w.meta.Load(w.folder)
	last, lastErr := w.LastIndex()
	err := errors.Join(stateErr, lastErr)
	if err == nil {
		err = durable.WriteRecord(filepath.Join(w.folder, cleanStopName), 1, cleanStop{Segment: state.NextSegmentID - 1, LastIndex: last})
	}
	if err != nil {
		// A full disk must not turn a stop into a failure. The next start is then like one after a crash.
		w.logger.Warn("cannot record where the log ends", "error", err)
	}
	return w.WAL.Close()
}

// createSegmentList makes the file that raft-wal would, but leaves out its way of syncing a folder, which Windows refuses.
func createSegmentList(folder string) error {
	db, err := bbolt.Open(filepath.Join(folder, metadb.FileName), 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, metaErr := tx.CreateBucket([]byte(metadb.MetaBucket))
		_, stableErr := tx.CreateBucket([]byte(metadb.StableBucket))
		return errors.Join(metaErr, stableErr)
	})
	return errors.Join(err, db.Close())
}

// portableFiles are raft-wal's files, with folders synced in a way that works on every system.
type portableFiles struct{ *fs.FS }

func newFiler(folder string) *segment.Filer { return segment.NewFiler(folder, portableFiles{fs.New()}) }

// Create opens the new file a second time, since the library's own handle would sync the folder with its first write.
func (p portableFiles) Create(folder, name string, size uint64) (types.WritableFile, error) {
	created, err := p.FS.Create(folder, name, size)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(created.Close(), durable.SyncFolder(folder)); err != nil {
		return nil, err
	}
	return p.OpenWriter(folder, name)
}

func (portableFiles) OpenWriter(folder, name string) (types.WritableFile, error) {
	file, err := openSegmentFile(filepath.Join(folder, name))
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (portableFiles) Delete(folder, name string) error {
	if err := os.Remove(filepath.Join(folder, name)); err != nil {
		return err
	}
	return durable.SyncFolder(folder)
}

// readSegmentList never creates the list. Without it the library would start a new log, and delete the old one.
func readSegmentList(folder string, meta *metadb.BoltMetaDB) (types.PersistentState, error) {
	if err := inspectBolt(filepath.Join(folder, metadb.FileName), walBuckets...); err != nil {
		return types.PersistentState{}, err
	}
	state, err := meta.Load(folder)
	if err == nil && len(state.Segments) == 0 {
		err = errors.New(metadb.FileName + " lists no segment")
	}
	return state, err
}

// unsealTail recovers from a crash that came while raft-wal was closing its last segment. The library
// would take that segment for the open one, and refuse every append from then on. The seal may be
// torn, so the entries are copied to a new segment, which takes the old one's place in one step.
func unsealTail(folder string) (err error) {
	var meta metadb.BoltMetaDB
	defer func() { err = errors.Join(err, meta.Close()) }()
	state, err := readSegmentList(folder, &meta)
	if err != nil {
		return err
	}
	filer, info := newFiler(folder), &state.Segments[len(state.Segments)-1]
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
