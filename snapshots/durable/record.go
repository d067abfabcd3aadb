package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"raftbus/fsm"
	"raftbus/fsm/codec"
)

// envelope wraps every small record. Its Format is the machine version that was in force, and not the
// newest that the writer knew, so an earlier release reads the record until the upgrade is finalized.
type envelope struct {
	Format   uint32          `json:"format"`
	Checksum uint32          `json:"checksum"`
	Content  json.RawMessage `json:"content"`
}

// SealRecord is the content of a file from WriteRecord.
func SealRecord(version uint32, value any) ([]byte, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	sealed, err := json.Marshal(envelope{Format: max(version, 1), Checksum: crc32.Checksum(content, codec.Castagnoli), Content: content})
	return append(sealed, '\n'), err
}

// OpenRecord reads what SealRecord made. A record of a later release gives fsm.ErrNewerFormat, which is not damage.
func OpenRecord(sealed []byte, value any) (version uint32, err error) {
	var record envelope
	err = json.Unmarshal(sealed, &record)
	switch {
	case err != nil:
		return 0, err
	case record.Format > fsm.SupportedVersion:
		return 0, fmt.Errorf("%w (format %d; this one reads up to %d)", fsm.ErrNewerFormat, record.Format, fsm.SupportedVersion)
	case record.Format < 1 || record.Checksum != crc32.Checksum(record.Content, codec.Castagnoli):
		return 0, fsm.ErrChecksum
	}
	return record.Format, json.Unmarshal(record.Content, value)
}

// WriteRecord replaces a small file with a value as JSON and a checksum, atomically and durably.
// A release that does not support the machine version refuses to read it.
func WriteRecord(path string, version uint32, value any) error {
	sealed, err := SealRecord(version, value)
	if err != nil {
		return err
	}
	_, err = WriteFile(path+UnfinishedSuffix, func(w io.Writer) error {
		_, err := w.Write(sealed)
		return err
	})
	if err != nil {
		return err
	}
	if err := os.Rename(path+UnfinishedSuffix, path); err != nil {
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
	_, err = OpenRecord(sealed, value)
	if errors.Is(err, fsm.ErrNewerFormat) {
		return fmt.Errorf("%s was %w: run that release", path, err)
	} else if err != nil {
		return &DamageError{Path: path, Cause: err}
	}
	return nil
}

// CheckRecord verifies a file from WriteRecord that must exist.
func CheckRecord(path string) error {
	return MissingIsDamage(path, ReadRecord(path, new(json.RawMessage)))
}
