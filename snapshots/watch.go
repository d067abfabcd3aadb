package snapshots

import (
	"encoding/json"
	"fmt"
	"os"
)

// CheckRecord verifies a file from WriteRecord that must exist.
func CheckRecord(path string) error {
	return missingIsDamage(path, ReadRecord(path, new(json.RawMessage)))
}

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
	return missingIsDamage(snapshot.path(manifestName), err)
}

func (s *Snapshot) checkSize(file file) error {
	path := s.path(file.Name)
	info, err := os.Stat(path)
	if err == nil && info.Size() != file.Size {
		return &DamageError{Path: path, Cause: fmt.Errorf("it has %d bytes instead of %d", info.Size(), file.Size)}
	}
	return missingIsDamage(path, err)
}
