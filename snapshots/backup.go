package snapshots

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
	"raftbus/snapshots/durable"
)

// A backup is this line, a length, a sealed BackupInfo, a snapshot's stream, and the SHA-256 of all that.
const (
	backupMagic        = "raftbus backup\n"
	maxBackupInfoBytes = 64 << 10
)

var (
	errNotBackup = errors.New("it is not a raftbus backup")
	errCutShort  = errors.New("the backup is damaged: it is cut short")
	errChanged   = errors.New("the backup is damaged: it fails its checksum")
)

// BackupInfo says what a backup is a copy of.
type BackupInfo struct {
	ClusterID string    `json:"clusterId"`
	Time      time.Time `json:"time"`
	// Index and Term are those of the last log entry in the copy.
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// DataBytes is the size of the state and the message bodies.
	DataBytes int64 `json:"dataBytes"`
}

// Backup is a snapshot on its way into one file. The snapshot's files stay until Close.
type Backup struct {
	header []byte
	stream io.ReadCloser
	// Size is how much WriteTo writes.
	Size int64
}

// Backup opens the newest snapshot for copying.
func (s *Store) Backup(clusterID string, now time.Time) (*Backup, error) {
	stream, err := s.streamLatest()
	if err != nil {
		return nil, err
	}
	meta := stream.snapshot.Meta()
	info := BackupInfo{ClusterID: clusterID, Time: now, Index: meta.Index, Term: meta.Term, DataBytes: meta.Size}
	sealed, err := durable.SealRecord(stream.snapshot.manifest.Version, info)
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	header := append(binary.BigEndian.AppendUint32([]byte(backupMagic), uint32(len(sealed))), sealed...)
	return &Backup{header: header, stream: stream, Size: int64(len(header)) + meta.Size + sha256.Size}, nil
}

// WriteTo stops short of the checksum if a stored file turns out to be damaged.
func (b *Backup) WriteTo(w io.Writer) (int64, error) {
	hash := sha256.New()
	written, err := io.Copy(io.MultiWriter(w, hash), io.MultiReader(bytes.NewReader(b.header), b.stream))
	if err != nil {
		return written, err
	}
	n, err := w.Write(hash.Sum(nil))
	return written + int64(n), err
}

// Close releases the snapshot.
func (b *Backup) Close() error { return b.stream.Close() }

// CheckBackup reads a backup to its end, and fails unless it is whole.
func CheckBackup(r io.Reader) (BackupInfo, error) {
	return readBackup(r, func(BackupInfo) (io.Writer, error) { return io.Discard, nil })
}

// Unpack makes a backup the store's snapshot, with no members, if it is whole.
func (s *Store) Unpack(r io.Reader) (BackupInfo, error) {
	var target raft.SnapshotSink
	info, err := readBackup(r, func(info BackupInfo) (_ io.Writer, err error) {
		target, err = s.Create(raft.SnapshotVersionMax, info.Index, info.Term, raft.Configuration{}, 0, nil)
		return target, err
	})
	if err == nil {
		err = target.Close()
	} else if target != nil {
		_ = target.Cancel()
	}
	if errors.Is(err, ErrBadStream) && !errors.Is(err, fsm.ErrNewerFormat) {
		err = errChanged
	}
	return info, err
}

func readBackup(r io.Reader, open func(BackupInfo) (io.Writer, error)) (info BackupInfo, err error) {
	defer func() {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errCutShort
		}
	}()
	hash := sha256.New()
	hashed := io.TeeReader(r, hash)
	if info, err = readBackupInfo(hashed); err != nil {
		return info, err
	}
	target, err := open(info)
	if err == nil {
		_, err = io.CopyN(target, hashed, info.DataBytes)
	}
	if err != nil {
		return info, err
	}
	// One byte more shows whether the file goes on.
	sum, err := io.ReadAll(io.LimitReader(r, sha256.Size+1))
	switch {
	case err != nil:
		return info, err
	case len(sum) < sha256.Size:
		return info, errCutShort
	case !bytes.Equal(sum, hash.Sum(nil)):
		return info, errChanged
	}
	return info, nil
}

func readBackupInfo(r io.Reader) (info BackupInfo, err error) {
	magic, err := io.ReadAll(io.LimitReader(r, int64(len(backupMagic))))
	if err != nil {
		return info, err
	} else if string(magic) != backupMagic {
		return info, errNotBackup
	}
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return info, err
	} else if length > maxBackupInfoBytes {
		return info, errChanged
	}
	sealed := make([]byte, length)
	if _, err := io.ReadFull(r, sealed); err != nil {
		return info, err
	}
	if _, err := durable.OpenRecord(sealed, &info); errors.Is(err, fsm.ErrNewerFormat) {
		return info, fmt.Errorf("the backup was %w", err)
	} else if err != nil {
		return info, errChanged
	}
	return info, nil
}
