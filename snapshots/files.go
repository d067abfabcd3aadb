package snapshots

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
)

// ErrNewerFormat reports data written by a later release. It is not damage, and must be left as it is.
var ErrNewerFormat = fsm.ErrNewerFormat

var (
	errChecksum = errors.New("checksum mismatch")
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// DamageError reports stored data that is missing, cut short or changed.
type DamageError struct {
	Path  string
	Cause error
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %v", e.Path, e.Cause) }

func (e *DamageError) Unwrap() error { return e.Cause }

// missingIsDamage is for a file that must exist.
func missingIsDamage(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return &DamageError{Path: path, Cause: os.ErrNotExist}
	}
	return err
}

// envelope wraps every small record. Its Format is the machine version that was in force, and not the
// newest that the writer knew, so an earlier release reads the record until the upgrade is finalized.
type envelope struct {
	Format   uint32          `json:"format"`
	Checksum uint32          `json:"checksum"`
	Content  json.RawMessage `json:"content"`
}

func sealRecord(version uint32, value any) ([]byte, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	sealed, err := json.Marshal(envelope{Format: max(version, 1), Checksum: crc32.Checksum(content, castagnoli), Content: content})
	return append(sealed, '\n'), err
}

func openRecord(sealed []byte, value any) (version uint32, err error) {
	var record envelope
	err = json.Unmarshal(sealed, &record)
	switch {
	case err != nil:
		return 0, err
	case record.Format > fsm.SupportedVersion:
		return 0, fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewerFormat, record.Format, fsm.SupportedVersion)
	case record.Format < 1 || record.Checksum != crc32.Checksum(record.Content, castagnoli):
		return 0, errChecksum
	}
	return record.Format, json.Unmarshal(record.Content, value)
}

// WriteRecord replaces a small file with a value as JSON and a checksum, atomically and durably.
// A release that does not support the machine version refuses to read it.
func WriteRecord(path string, version uint32, value any) error {
	sealed, err := sealRecord(version, value)
	if err != nil {
		return err
	}
	_, err = writeFile(path+unfinishedSuffix, func(w io.Writer) error {
		_, err := w.Write(sealed)
		return err
	})
	if err != nil {
		return err
	}
	if err := os.Rename(path+unfinishedSuffix, path); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// ReadRecord reads what WriteRecord wrote. A missing file gives os.ErrNotExist, which is not damage in itself.
func ReadRecord(path string, value any) error {
	sealed, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, err = openRecord(sealed, value)
	if errors.Is(err, ErrNewerFormat) {
		return fmt.Errorf("%s was %w: run that release", path, err)
	} else if err != nil {
		return &DamageError{Path: path, Cause: err}
	}
	return nil
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error {
	folder, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// digest is the size and checksum of the bytes written to it.
type digest struct {
	Size     int64  `json:"size"`
	Checksum uint32 `json:"checksum"`
}

func (d *digest) Write(data []byte) (int, error) {
	d.Size += int64(len(data))
	d.Checksum = crc32.Update(d.Checksum, castagnoli, data)
	return len(data), nil
}

// pacedFile syncs as it goes, since one large sync at the end would stall the log's syncs behind it.
type pacedFile struct {
	*os.File
	unsynced int
}

func createFile(path string) (*pacedFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return &pacedFile{File: file}, err
}

func (f *pacedFile) Write(data []byte) (int, error) {
	const syncEvery = 4 << 20
	n, err := f.File.Write(data)
	if f.unsynced += n; err == nil && f.unsynced >= syncEvery {
		f.unsynced, err = 0, f.Sync()
	}
	return n, err
}

func (f *pacedFile) finish() error { return errors.Join(f.Sync(), f.Close()) }

func writeFile(path string, write func(io.Writer) error) (digest, error) {
	var sum digest
	file, err := createFile(path)
	if err != nil {
		return sum, err
	}
	buffered := bufio.NewWriterSize(io.MultiWriter(file, &sum), 128<<10)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	return sum, errors.Join(err, file.finish())
}

// checkedFile reads a file of a snapshot, and fails on the read that would complete a wrong digest.
type checkedFile struct {
	file       *os.File
	want, seen digest
}

func openChecked(path string, want digest) (*checkedFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, missingIsDamage(path, err)
	}
	return &checkedFile{file: file, want: want}, nil
}

func (f *checkedFile) Read(buffer []byte) (int, error) {
	n, err := f.file.Read(buffer)
	_, _ = f.seen.Write(buffer[:n])
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return 0, &DamageError{Path: f.file.Name(), Cause: err}
	case (err != nil || f.seen.Size >= f.want.Size) && f.seen != f.want:
		return 0, &DamageError{Path: f.file.Name(), Cause: errChecksum}
	}
	return n, err
}

// Close leaves nothing cached, so that a pass over a large backlog pushes nothing else out of memory.
func (f *checkedFile) Close() error {
	dropCached(f.file.Fd())
	return f.file.Close()
}
