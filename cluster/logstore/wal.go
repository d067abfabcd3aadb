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

// walLog is raft-wal with a record of how far it has reached.
type walLog struct {
	*wal.WAL
	folder string
	meta   *metadb.BoltMetaDB
	filer  *encodingFiler
	logger hclog.Logger
	// unrecorded is the id of the first segment that this process has not recorded as in use. The store's writing lock guards it.
	unrecorded uint64
}

func openWAL(folder string, options Options) (backend, error) {
	prepare := unsealTail
	if options.Create {
		prepare = createSegmentList
	}
	if err := prepare(folder); err != nil {
		return nil, err
	}
	files := newFiles()
	files.sparse = options.Sparse
	meta, filer := new(metadb.BoltMetaDB), &encodingFiler{SegmentFiler: segment.NewFiler(folder, files)}
	log, err := wal.Open(folder, wal.WithLogger(options.Logger), wal.WithSegmentSize(segmentBytes),
		wal.WithMetaStore(meta), wal.WithSegmentFiler(filer))
	if err != nil {
		return nil, errors.Join(err, meta.Close())
	}
	return &walLog{WAL: log, folder: folder, meta: meta, filer: filer, logger: options.Logger}, nil
}

// end also reports whether the last segment has any entry. The segment is read first, so if a write
// comes between the two reads, the result names a segment that is no longer the last.
func (w *walLog) end() (end knownEnd, inLastSegment bool, err error) {
	// Once the log is closed, Load would open its file again.
	if _, err := w.LastIndex(); err != nil {
		return end, false, err
	}
	state, stateErr := w.meta.Load(w.folder)
	last, lastErr := w.LastIndex()
	if err := errors.Join(stateErr, lastErr); err != nil {
		return end, false, err
	}
	tail := state.Segments[len(state.Segments)-1]
	return knownEnd{Segment: tail.ID, LastIndex: last}, last >= tail.BaseIndex, nil
}

// record only warns of a failure, since the log can do without the record, and a full disk must not turn a stop into a failure.
func (w *walLog) record(end knownEnd) {
	if err := durable.WriteRecord(filepath.Join(w.folder, knownEndName), 1, end); err != nil {
		w.logger.Warn("cannot record where the log ends", "error", err)
	}
}

func (w *walLog) Close() error {
	if end, _, err := w.end(); err == nil {
		w.record(end)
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
type portableFiles struct {
	*fs.FS
	cached *cachedSegments
	// sparse is Options.Sparse.
	sparse bool
}

func newFiles() portableFiles { return portableFiles{FS: fs.New(), cached: new(cachedSegments)} }

func newFiler(folder string) *segment.Filer { return segment.NewFiler(folder, newFiles()) }

// Create opens the new file a second time, since the library's own handle would sync the folder with its first write.
func (p portableFiles) Create(folder, name string, size uint64) (types.WritableFile, error) {
	allocated := size
	if p.sparse {
		allocated = 0
	}
	created, err := p.FS.Create(folder, name, allocated)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(created.Close(), os.Truncate(filepath.Join(folder, name), int64(size))); err != nil {
		return nil, err
	}
	file, err := p.OpenWriter(folder, name)
	if err != nil {
		return nil, err
	}
	// With its size synced, a segment that has content and is shorter can only be damaged.
	if err := errors.Join(file.Sync(), durable.SyncFolder(folder)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (p portableFiles) OpenWriter(folder, name string) (types.WritableFile, error) {
	file, err := openSegmentFile(filepath.Join(folder, name))
	if err != nil {
		return nil, err
	}
	p.cached.add(file)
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
