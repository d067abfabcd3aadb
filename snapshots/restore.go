package snapshots

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
)

// Restore replaces the live bodies with a snapshot's, and returns its machine. With a nil snapshot
// both start empty. After an error the store is unusable.
func (b *Bodies) Restore(snapshot *Snapshot) (*fsm.Machine, error) {
	machine := fsm.New(b)
	if snapshot != nil {
		err := snapshot.read(stateName, func(r io.Reader) (err error) {
			machine, err = fsm.Restore(r, b)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if b.lastJob != nil {
		<-b.lastJob.ended
	}
	b.freedParts.Add((b.FileBytes() + int64(b.options.CacheBytes)) / fsm.PartSize)
	if err := b.detach(false); err != nil {
		return nil, err
	}
	db, err := b.reopen(snapshot)
	if err != nil {
		return nil, err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.closed {
		return nil, errors.Join(ErrClosed, db.close())
	}
	b.database, b.cache, b.freed = db, map[partKey]cachedPart{}, keySet{}
	b.deleting, b.ragged, b.unpinned, b.writing, b.unsound = nil, nil, nil, writing{}, false
	for blob, p := range b.pins {
		b.pins[blob] = pin{readers: p.readers}
	}
	b.fetched.clear()
	b.arrivals.Init()
	b.cachedBytes = 0
	return machine, nil
}

func (b *Bodies) reopen(snapshot *Snapshot) (database, error) {
	b.files.written.Clear()
	if err := os.RemoveAll(b.folder); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(b.folder, 0o700); err != nil {
		return nil, err
	}
	if snapshot == nil {
		return openDatabase(b.folder, b.files, false, b.options)
	}
	for _, file := range snapshot.manifest.Files {
		if path.Dir(file.Name) == tablesName {
			if err := snapshot.place(file, filepath.Join(b.folder, path.Base(file.Name))); err != nil {
				return nil, err
			}
		}
	}
	db, err := openDatabase(b.folder, b.files, true, b.options)
	if err != nil {
		return nil, err
	}
	if err := snapshot.read(recentName, db.loadRecent); err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

// place shares a table, which Pebble never changes, and copies any other file.
// Reading every table would make a start as slow as the backlog is large, so that is left to Scrub.
func (s *Snapshot) place(file file, target string) error {
	source := s.path(file.Name)
	if !strings.HasSuffix(file.Name, tableSuffix) {
		if err := s.read(file.Name, func(io.Reader) error { return nil }); err != nil {
			return err
		}
		return vfs.Copy(vfs.Default, source, target)
	}
	if err := s.checkSize(file); err != nil {
		return err
	}
	return vfs.LinkOrCopy(vfs.Default, source, target)
}

// read gives consume a file and then checks the whole of it. Damage outranks consume's own error, as its likely cause.
func (s *Snapshot) read(name string, consume func(io.Reader) error) error {
	for _, file := range s.manifest.Files {
		if file.Name != name {
			continue
		}
		checked, err := openChecked(s.path(name), file.digest)
		if err != nil {
			return err
		}
		defer func() { _ = checked.Close() }()
		consumeErr := consume(bufio.NewReaderSize(checked, 128<<10))
		if _, err := io.Copy(io.Discard, checked); err != nil {
			return err
		}
		if consumeErr != nil {
			return fmt.Errorf("reading %s: %w", s.path(name), consumeErr)
		}
		return nil
	}
	return &DamageError{Path: s.path(manifestName), Cause: fmt.Errorf("it lists no %s", name)}
}

func (db *pebbleDatabase) loadRecent(r io.Reader) error {
	batch := db.NewBatch()
	defer func() { _ = batch.Close() }()
	var header [keyBytes + 4]byte
	var data bytes.Buffer
	for {
		if _, err := io.ReadFull(r, header[:]); errors.Is(err, io.EOF) {
			return batch.Commit(pebble.NoSync)
		} else if err != nil {
			return err
		}
		if binary.BigEndian.Uint32(header[keyBytes:]) == deletedLength {
			if err := batch.Delete(header[:keyBytes], nil); err != nil {
				return err
			}
			continue
		}
		// The length is not trusted until the file's checksum is, so memory grows only with what is read.
		data.Reset()
		if _, err := io.CopyN(&data, r, int64(binary.BigEndian.Uint32(header[keyBytes:]))); err != nil {
			return err
		}
		if err := batch.Set(header[:keyBytes], data.Bytes(), nil); err != nil {
			return err
		}
	}
}
