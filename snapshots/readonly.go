package snapshots

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"raftbus/snapshots/durable"
)

// ReadLatest returns the newest snapshot in a store's folder, or nil, and changes nothing there. Do not Release it.
func ReadLatest(folder string) (*Snapshot, error) {
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range slices.Backward(entries) {
		if entry.IsDir() && !strings.HasSuffix(entry.Name(), durable.UnfinishedSuffix) {
			snapshot, location := &Snapshot{store: &Store{folder: folder}}, filepath.Join(folder, entry.Name(), manifestName)
			if err := durable.ReadRecord(location, &snapshot.manifest); err != nil {
				return nil, durable.MissingIsDamage(location, err)
			}
			return snapshot, nil
		}
	}
	return nil, nil
}
