package bodies

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
)

// leastIngestBytes keeps the tables few. Each takes three syncs to add, and a link in every snapshot.
const leastIngestBytes = 4 << 20

// ingest writes parts straight into a table, and gives that to Pebble. By way of a
// batch and a memtable, each byte would be copied three times more.
func (db *pebbleDatabase) ingest(parts []fsm.StoredPart) error {
	defer db.cursor.reset()
	// Only one job runs at a time, and Pebble removes this name once it has linked the file.
	path := filepath.Join(db.folder, "incoming"+tableSuffix)
	file, err := db.settings.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), db.settings.MakeWriterOptions(0, db.TableFormat()))
	var encoded [keyBytes]byte
	for _, part := range inKeyOrder(parts) {
		if err := table.Set(keyOf(part.Blob, part.Part).encode(&encoded), part.Data); err != nil {
			return errors.Join(err, table.Close())
		}
	}
	if err := table.Close(); err != nil {
		return err
	}
	return db.Ingest(context.Background(), []string{path})
}

// inKeyOrder leaves the caller's slice alone, which the applier reads too. The parts of a large message arrive among others.
func inKeyOrder(parts []fsm.StoredPart) []fsm.StoredPart {
	order := func(a, b fsm.StoredPart) int { return cmp.Or(cmp.Compare(a.Blob, b.Blob), cmp.Compare(a.Part, b.Part)) }
	if slices.IsSortedFunc(parts, order) {
		return parts
	}
	return slices.SortedFunc(slices.Values(parts), order)
}
