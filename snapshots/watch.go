package snapshots

import (
	"fmt"
	"os"

	"raftbus/snapshots/durable"
)

// CheckFiles reports a file of the newest snapshot that is missing or has another size. Unlike Scrub it reads none.
func (s *Store) CheckFiles() error {
	snapshot := s.Latest()
	if snapshot == nil {
		return nil
	}
	defer snapshot.Release()
	for _, file := range snapshot.manifest.Files {
		if err := snapshot.checkSize(file); err != nil {
			return err
		}
	}
	_, err := os.Stat(snapshot.path(manifestName))
	return durable.MissingIsDamage(snapshot.path(manifestName), err)
}

func (s *Snapshot) checkSize(file file) error {
	path := s.path(file.Name)
	info, err := os.Stat(path)
	if err == nil && info.Size() != file.Size {
		return &durable.DamageError{Path: path, Cause: fmt.Errorf("it has %d bytes instead of %d", info.Size(), file.Size)}
	}
	return durable.MissingIsDamage(path, err)
}
