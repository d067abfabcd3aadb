package bodies

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// failingCheckpoints cannot sync the folder of a checkpoint.
type failingCheckpoints struct{ vfs.FS }

type unsyncable struct{ vfs.File }

func (unsyncable) Sync() error {
	return &os.PathError{Op: "sync", Path: "checkpoint", Err: syscall.EIO}
}

func (fs failingCheckpoints) OpenDir(name string) (vfs.File, error) {
	folder, err := fs.FS.OpenDir(name)
	if err == nil && strings.HasSuffix(name, "checkpoint") {
		folder = unsyncable{folder}
	}
	return folder, err
}

func TestAFolderThatCannotBeSyncedFailsTheCheckpointWithoutAPanic(t *testing.T) {
	options := pebbleOptions()
	options.FS = failingCheckpoints{vfs.NewMem()}
	opened, err := pebble.Open("bodies", options)
	must(t, err)
	db := &pebbleDatabase{DB: opened, closing: t.Context()}
	if err := db.checkpoint("checkpoint"); !errors.Is(err, syscall.EIO) {
		t.Errorf("the checkpoint gave %v", err)
	}
	must(t, opened.Close())
}
