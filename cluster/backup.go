package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/cluster/logstore"
	"raftbus/snapshots"
)

// Backup copies the state with every write that was acknowledged before the call. Traffic goes on meanwhile.
func (c *Cluster) Backup(ctx context.Context) (*snapshots.Backup, error) {
	if err := c.Barrier(ctx); err != nil {
		return nil, err
	}
	const attempts = 5
	for attempt, needed := 1, c.applied.Load(); c.snapshots.Index() < needed; attempt++ {
		// The library declines while a change of membership is being applied.
		if err := await(ctx, c.raft.Load().Snapshot()); err != nil && (attempt >= attempts || !pause(ctx, tick)) {
			return nil, fmt.Errorf("taking a snapshot: %w", err)
		}
	}
	return c.snapshots.Backup(c.ID(), c.Now().Std())
}

// SnapshotSoon asks for a snapshot although the log is short. What is in a snapshot, a node knows after a restart even without a quorum.
func (c *Cluster) SnapshotSoon() { c.snapshotWanted.Store(true) }

// Restored describes the cluster that Restore has made.
type Restored struct {
	ClusterID string               `json:"clusterId"`
	Backup    snapshots.BackupInfo `json:"backup"`
	Entities  int                  `json:"entities"`
	Messages  int64                `json:"messages"`
}

// Restore makes an empty folder the only voter of a new cluster, which holds what the backup does
// and is on hold. The node takes its name at its first start. After an error the folder is as it was.
func Restore(backup io.Reader, dataDir, logStore string) (restored Restored, err error) {
	if err := (Config{DataDir: dataDir, LogStore: logStore}).Validate(); err != nil {
		return restored, err
	}
	_, statErr := os.Stat(dataDir)
	s := &Stopped{folder: folder{path: dataDir}, own: identity{Node: newID(), LogStore: cmp.Or(logStore, logstore.Bolt), Cluster: newID()}}
	if err := s.claimEmptyFolder(); err != nil {
		return restored, errors.Join(err, s.Close())
	}
	restored, err = s.restore(backup)
	if err = errors.Join(err, s.Close()); err == nil {
		return restored, nil
	}
	for _, name := range []string{identityName, logName, snapshotsName, bodiesName, lockName} {
		err = errors.Join(err, os.RemoveAll(s.folder.file(name)))
	}
	if errors.Is(statErr, os.ErrNotExist) {
		err = errors.Join(err, os.Remove(dataDir))
	}
	return restored, err
}

// claimEmptyFolder looks before it takes the lock, which makes a file, and again after.
func (s *Stopped) claimEmptyFolder() (err error) {
	if err := errors.Join(os.MkdirAll(s.folder.path, 0o700), s.folder.checkEmpty()); err != nil {
		return err
	}
	if s.folder.lock, err = vfs.Default.Lock(s.folder.file(lockName)); err != nil {
		return lockFailure(s.folder.path, err)
	}
	return s.folder.checkEmpty()
}

func (f *folder) checkEmpty() error {
	entries, err := os.ReadDir(f.path)
	for _, entry := range entries {
		// A new volume has a lost+found.
		if name := entry.Name(); name != lockName && name != "lost+found" {
			return fmt.Errorf("the folder %s is in use, since it holds %s: restore into a new or empty one", f.path, name)
		}
	}
	return err
}

func (s *Stopped) restore(backup io.Reader) (Restored, error) {
	restored := Restored{ClusterID: s.own.Cluster}
	store, err := snapshots.OpenStore(s.folder.file(snapshotsName), s.storeOptions())
	if err != nil {
		return restored, err
	}
	if restored.Backup, err = store.Unpack(backup); err != nil {
		return restored, err
	}
	snapshot := store.Latest()
	err = s.load(snapshot, s.folder.file(bodiesName))
	snapshot.Release()
	if err != nil {
		return restored, err
	}
	restored.Entities, restored.Messages = s.count()
	s.own.Generation = uint64(max(s.Machine.Generation(), 1)) + 1
	if err := s.continueAlone(store, member{}, true, nil); err != nil {
		return restored, err
	}
	return restored, snapshots.SyncFolder(filepath.Join(s.folder.path, ".."))
}
