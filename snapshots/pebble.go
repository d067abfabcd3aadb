package snapshots

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	keyBytes      = 12
	batchBytes    = 512 << 10
	memtableBytes = 16 << 20
	tableSuffix   = ".sst"
)

// encode sorts parts by age, so that new tables do not overlap old ones and are rarely rewritten.
func (k partKey) encode(buffer *[keyBytes]byte) []byte {
	binary.BigEndian.PutUint64(buffer[:], uint64(k.blob()))
	binary.BigEndian.PutUint32(buffer[8:], k.part())
	return buffer[:]
}

// database is Pebble as Bodies uses it. It is an interface because the compiler would
// otherwise build Pebble's generic types again in every package that names a Bodies.
type database interface {
	// use keeps the database open until done.
	use()
	done()
	get(key partKey) ([]byte, error)
	// write commits what fill puts into a batch.
	write(fill func(batch) error) error
	delete(keys []partKey) error
	cut(spans []span) error
	loadRecent(r io.Reader) error
	tableBytes() int64
	compact(ctx context.Context) error
	checkpoint(folder string) error
	close() error
}

type batch interface {
	Set(key, value []byte, options *pebble.WriteOptions) error
	Delete(key []byte, options *pebble.WriteOptions) error
	Len() int
}

// pebbleDatabase is an open Pebble and those who are using it.
type pebbleDatabase struct {
	*pebble.DB
	cursor     cursor
	users      sync.WaitGroup
	closing    context.Context
	startClose context.CancelFunc
}

func pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		BytesPerSync: 1 << 20,
		// The Raft log is the write-ahead log.
		DisableWAL:                  true,
		FormatMajorVersion:          pebble.FormatVirtualSSTables,
		MemTableSize:                memtableBytes,
		MemTableStopWritesThreshold: 4,
		// Pebble takes its memtables out of the block cache's allowance.
		CacheSize:             4 * memtableBytes,
		L0CompactionThreshold: 4,
		// Tables that do not overlap are as quick to read in level 0 as anywhere, so their number alone is no reason to rewrite them.
		L0CompactionFileThreshold: 8192,
		// A stall here would pause the whole node, so slower reads are the lesser harm.
		L0StopWritesThreshold: 200,
		LBaseMaxBytes:         256 << 20,
	}
	// Each body is read about once, so reads are no reason to rewrite a table.
	options.Experimental.ReadSamplingMultiplier = -1
	options.TargetFileSizes[0] = memtableBytes
	options.Levels[0].BlockSize = 16 << 10
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return options
}

func openDatabase(folder string, files vfs.FS, mustExist bool, options Options) (database, error) {
	db := &pebbleDatabase{}
	db.closing, db.startClose = context.WithCancel(context.Background())
	settings := pebbleOptions()
	settings.FS, settings.ErrorIfNotExists = files, mustExist
	settings.Logger = pebbleLogger{options}
	settings.EventListener = &pebble.EventListener{
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			options.OnFailure(&DamageError{Path: info.Path, Cause: info.Details})
		},
		BackgroundError: func(err error) {
			if db.closing.Err() == nil && !errors.Is(err, pebble.ErrCancelledCompaction) {
				options.OnFailure(pebbleError(folder, err))
			}
		},
	}
	return db, pebbleError(folder, syncErrors(func() (err error) {
		db.DB, err = pebble.Open(folder, settings)
		return err
	}))
}

// syncErrors runs a call that moves one of Pebble's marker files. Pebble panics if it cannot sync their folder.
func syncErrors(call func() error) (err error) {
	defer func() {
		cause := recover()
		if failure, isError := cause.(error); isError && errors.As(failure, new(*os.PathError)) {
			err = failure
		} else if cause != nil {
			panic(cause)
		}
	}()
	return call()
}

func (db *pebbleDatabase) use()  { db.users.Add(1) }
func (db *pebbleDatabase) done() { db.users.Done() }

func (db *pebbleDatabase) get(key partKey) ([]byte, error) {
	encoded := key.encode(new([keyBytes]byte))
	if value, found := db.cursor.read(db.DB, encoded); found {
		return value, nil
	}
	value, closer, err := db.Get(encoded)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, ErrNoBlob
	} else if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

func (db *pebbleDatabase) write(fill func(batch) error) error {
	defer db.cursor.reset()
	changes := db.NewBatch()
	defer func() { _ = changes.Close() }()
	if err := fill(changes); err != nil {
		return err
	}
	return changes.Commit(pebble.NoSync)
}

func (db *pebbleDatabase) delete(keys []partKey) error {
	return db.write(func(changes batch) (err error) {
		var encoded [keyBytes]byte
		for i := 0; i < len(keys) && err == nil; i++ {
			err = changes.Delete(keys[i].encode(&encoded), nil)
		}
		return err
	})
}

func (db *pebbleDatabase) cut(spans []span) error {
	defer db.cursor.reset()
	for _, s := range spans {
		if db.closing.Err() != nil {
			return ErrClosed
		}
		if err := db.Excise(context.Background(), pebble.KeyRange{Start: s.start.encode(new([keyBytes]byte)), End: s.end.encode(new([keyBytes]byte))}); err != nil {
			return err
		}
	}
	return nil
}

func (db *pebbleDatabase) tableBytes() int64 { return db.Metrics().Total().TablesSize }

func (db *pebbleDatabase) compact(ctx context.Context) error {
	defer db.cursor.reset()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(db.closing, cancel)()
	return db.Compact(ctx, []byte{0}, bytes.Repeat([]byte{0xff}, keyBytes+1), false)
}

func (db *pebbleDatabase) close() error {
	db.startClose()
	db.users.Wait()
	db.cursor.reset()
	return db.Close()
}

// checkpoint flushes first, since without a write-ahead log a checkpoint holds only what is in tables.
func (db *pebbleDatabase) checkpoint(folder string) error {
	flushed, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return syncErrors(func() error { return db.Checkpoint(folder) })
	case <-db.closing.Done():
		return ErrClosed
	}
}

func pebbleError(folder string, err error) error {
	if err == nil {
		return nil
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return &DamageError{Path: info.Path, Cause: info.Details}
	}
	if pebble.IsCorruptionError(err) || errors.Is(err, os.ErrNotExist) {
		return &DamageError{Path: folder, Cause: err}
	}
	return fmt.Errorf("message bodies in %s: %w", folder, err)
}

// digestOf reads a file that Pebble wrote.
func digestOf(path string) (digest, error) {
	var sum digest
	file, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	_, err = io.Copy(&sum, file)
	return sum, errors.Join(err, file.Close())
}

// checkTable verifies Pebble's own block checksums, since a checksum taken from the disk would vouch for any damage there.
func checkTable(path string) error {
	file, err := vfs.Default.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	options := pebbleOptions()
	options.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		_ = readable.Close()
		return &DamageError{Path: path, Cause: err}
	}
	defer func() { _ = table.Close() }()
	defer dropCached(file.Fd())
	if err := table.ValidateBlockChecksums(); err != nil {
		return &DamageError{Path: path, Cause: err}
	}
	return nil
}

type pebbleLogger struct{ options Options }

func (l pebbleLogger) Infof(format string, values ...any) {
	l.options.Logger.Debug(fmt.Sprintf(format, values...), "library", "pebble")
}

func (l pebbleLogger) Errorf(format string, values ...any) {
	l.options.Logger.Warn(fmt.Sprintf(format, values...), "library", "pebble")
}

// Fatalf must not return. Ending only the goroutine lets the node stop in its one usual way.
func (l pebbleLogger) Fatalf(format string, values ...any) {
	l.options.OnFailure(fmt.Errorf("message bodies: %s", fmt.Sprintf(format, values...)))
	runtime.Goexit()
}
