package snapshots

import (
	"errors"
	"os"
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
			return (&Store{folder: folder}).load(entry.Name())
		}
	}
	return nil, nil
}
