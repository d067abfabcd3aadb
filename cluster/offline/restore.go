package offline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"raftbus/cluster/datadir"
	"raftbus/cluster/member"
	"raftbus/snapshots"
	"raftbus/snapshots/durable"
)

// Restored describes the cluster that Restore has made.
type Restored struct {
	ClusterID string               `json:"clusterId"`
	Backup    snapshots.BackupInfo `json:"backup"`
	Entities  int                  `json:"entities"`
	Messages  int64                `json:"messages"`
}

// Restore makes an empty folder the only voter of a new cluster, which has what the backup does,
// with its timers paused. The node takes its name at its first start. After an error the folder is as it was.
func Restore(backup io.Reader, dataDir, logStore string) (restored Restored, err error) {
	settings := datadir.Settings{Path: dataDir, LogStore: logStore}
	if err := settings.Check(); err != nil {
		return restored, fmt.Errorf("%w: %w", datadir.ErrConfig, err)
	}
	_, statErr := os.Stat(dataDir)
	s := &Stopped{folder: datadir.At(dataDir), own: datadir.Identity{Node: datadir.NewID(), LogStore: settings.NewLogStore(), Cluster: datadir.NewID()}}
	if err := s.claimEmptyFolder(); err != nil {
		return restored, errors.Join(err, s.Close())
	}
	restored, err = s.restore(backup)
	if err = errors.Join(err, s.Close()); err == nil {
		return restored, nil
	}
	for _, name := range []string{datadir.IdentityName, datadir.LogName, datadir.SnapshotsName, datadir.BodiesName, datadir.LockName} {
		err = errors.Join(err, os.RemoveAll(s.folder.File(name)))
	}
	if errors.Is(statErr, os.ErrNotExist) {
		err = errors.Join(err, os.Remove(dataDir))
	}
	return restored, err
}

// claimEmptyFolder looks before it takes the lock, which makes a file, and again after.
func (s *Stopped) claimEmptyFolder() error {
	if err := errors.Join(os.MkdirAll(s.folder.Path, 0o700), checkEmpty(s.folder.Path)); err != nil {
		return err
	}
	if err := s.folder.Lock(); err != nil {
		return lockFailure(s.folder.Path, err)
	}
	return checkEmpty(s.folder.Path)
}

func checkEmpty(path string) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		// A new volume has a lost+found.
		if name := entry.Name(); name != datadir.LockName && name != "lost+found" {
			return fmt.Errorf("the folder %s is in use, since it holds %s: restore into a new or empty one", path, name)
		}
	}
	return err
}

func (s *Stopped) restore(backup io.Reader) (Restored, error) {
	restored := Restored{ClusterID: s.own.Cluster}
	store, err := snapshots.OpenStore(s.folder.File(datadir.SnapshotsName), s.storeOptions())
	if err != nil {
		return restored, err
	}
	if restored.Backup, err = store.Unpack(backup); err != nil {
		return restored, err
	}
	snapshot := store.Latest()
	err = s.load(snapshot, s.folder.File(datadir.BodiesName))
	snapshot.Release()
	if err != nil {
		return restored, err
	}
	restored.Entities, restored.Messages = s.Count()
	s.own.Generation = uint64(max(s.Machine.Generation(), 1)) + 1
	if err := s.continueAlone(store, member.Member{}, true, nil); err != nil {
		return restored, err
	}
	return restored, durable.SyncFolder(filepath.Join(s.folder.Path, ".."))
}
