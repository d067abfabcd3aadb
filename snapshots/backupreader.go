package snapshots

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
	"raftbus/snapshots/durable"
)

var (
	errNotBackup = errors.New("it is not a raftbus backup")
	errCutShort  = errors.New("the backup is damaged: it is cut short")
	errChanged   = errors.New("the backup is damaged: it fails its checksum")
)

// BackupReader goes through the namespaces of a backup file, from its start to its end.
type BackupReader struct {
	// Info describes the namespace that the reader is at.
	Info BackupInfo

	source  io.Reader
	version uint32
	// awaited are the namespaces that come after this one.
	awaited []string
	hash    hash.Hash
	// unread counts what is left of this namespace's data, and ended means that its checksum has been read too.
	unread int64
	ended  bool
}

// ReadBackup starts at the file's first namespace.
func ReadBackup(source io.Reader) (*BackupReader, error) {
	r := &BackupReader{source: source}
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	r.awaited = r.Info.FollowedBy
	return r, nil
}

// More reports whether another namespace follows.
func (r *BackupReader) More() bool { return len(r.awaited) > 0 }

// Next moves on, if there is More. It passes over unread data without checking it, so that damage to one namespace costs no other.
func (r *BackupReader) Next() error {
	if !r.ended {
		if _, err := io.CopyN(io.Discard, r.source, r.unread+sha256.Size); err != nil {
			return cutShortAtEOF(err)
		}
	}
	name := r.awaited[0]
	r.awaited = r.awaited[1:]
	err := r.readHeader()
	if errors.Is(err, errNotBackup) || err == nil && r.Info.Namespace != name {
		err = errChanged
	}
	if err != nil {
		return fmt.Errorf("namespace %s: %w", name, err)
	}
	return nil
}

func cutShortAtEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (r *BackupReader) readHeader() error {
	r.hash = sha256.New()
	hashed := io.TeeReader(r.source, r.hash)
	magic, err := io.ReadAll(io.LimitReader(hashed, int64(len(backupMagic))))
	switch isFirst := r.version == 0; {
	case err != nil:
		return cutShortAtEOF(err)
	case !isFirst && len(magic) < len(backupMagic):
		return errCutShort
	case string(magic) != backupMagic:
		return errNotBackup
	}
	var length uint32
	if err := binary.Read(hashed, binary.BigEndian, &length); err != nil {
		return cutShortAtEOF(err)
	} else if length > maxBackupInfoBytes {
		return errChanged
	}
	sealed := make([]byte, length)
	if _, err := io.ReadFull(hashed, sealed); err != nil {
		return cutShortAtEOF(err)
	}
	var header backupHeader
	r.version, err = durable.OpenRecord(sealed, &header)
	switch {
	case errors.Is(err, fsm.ErrNewerFormat):
		return fmt.Errorf("the backup was %w", err)
	case err != nil || header.DataBytes < 0:
		return errChanged
	case header.Failure != "":
		return errors.New(header.Failure)
	}
	r.Info, r.unread, r.ended = header.BackupInfo, header.DataBytes, false
	return nil
}

// Read gives this namespace's snapshot stream, and io.EOF only if it was whole.
func (r *BackupReader) Read(buffer []byte) (int, error) {
	if r.ended {
		return 0, io.EOF
	}
	if r.unread == 0 {
		return 0, r.checkEnd()
	}
	n, err := r.source.Read(buffer[:min(int64(len(buffer)), r.unread)])
	r.unread -= int64(n)
	r.hash.Write(buffer[:n])
	return n, cutShortAtEOF(err)
}

func (r *BackupReader) checkEnd() error {
	wanted := int64(sha256.Size)
	if !r.More() {
		// One byte more shows whether the file goes on.
		wanted++
	}
	sum, err := io.ReadAll(io.LimitReader(r.source, wanted))
	switch {
	case err != nil:
		return cutShortAtEOF(err)
	case len(sum) < sha256.Size:
		return errCutShort
	case !bytes.Equal(sum, r.hash.Sum(nil)):
		return errChanged
	}
	r.ended = true
	return io.EOF
}

// Check reads this namespace to its end, and fails unless it is whole.
func (r *BackupReader) Check() error {
	_, err := io.Copy(io.Discard, r)
	return r.named(err)
}

func (r *BackupReader) named(err error) error {
	if err == nil || r.Info.Namespace == "" {
		return err
	}
	return fmt.Errorf("namespace %s: %w", r.Info.Namespace, err)
}

// Alone makes this namespace a backup by itself, which gets its checksum only if it was whole.
func (r *BackupReader) Alone() (*Backup, error) {
	backup, label := &Backup{info: r.Info, version: r.version, stream: io.NopCloser(r)}, r.Info.Label
	label.FollowedBy = nil
	return backup, backup.SetLabel(label)
}

// Unpack makes the namespace that the reader is at the store's snapshot, with no members, if it is whole.
func (s *Store) Unpack(r *BackupReader) error {
	target, err := s.Create(raft.SnapshotVersionMax, r.Info.Index, r.Info.Term, raft.Configuration{}, 0, nil)
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, r); err == nil {
		err = target.Close()
	} else {
		_ = target.Cancel()
	}
	if errors.Is(err, ErrBadStream) && !errors.Is(err, fsm.ErrNewerFormat) {
		err = errChanged
	}
	return r.named(err)
}
