package logstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"raftbus/snapshots/durable"
)

func TestCrashWhileASegmentIsSealed(t *testing.T) {
	for _, name := range []string{"whole", "torn"} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "log")
			store, err := open(folder, WAL, true)
			must(t, err)
			must(t, store.SetUint64(termKey, 1))
			kept, sealing := entries(1, 20, 1, 100), entries(21, 1, 1, segmentBytes)
			must(t, store.StoreLogs(kept))
			must(t, store.DeleteRange(1, 5))
			metaFile := filepath.Join(folder, "wal-meta.db")
			meta, err := os.ReadFile(metaFile)
			must(t, err)
			must(t, store.StoreLogs(sealing))
			must(t, store.Close())

			// The append has sealed the first segment. Undo the change to the second.
			must(t, errors.Join(os.WriteFile(metaFile, meta, 0o600), os.Remove(filepath.Join(folder, cleanStopName))))
			segments, err := filepath.Glob(filepath.Join(folder, "*.wal"))
			must(t, err)
			for _, later := range segments[1:] {
				must(t, os.Remove(later))
			}
			want := slices.Concat(kept[5:], sealing)
			if name == "torn" {
				content, err := os.ReadFile(segments[0])
				must(t, err)
				must(t, os.WriteFile(segments[0], bytes.Replace(content, []byte("entry 21"), make([]byte, 8), 1), 0o600))
				want = kept[5:]
			}

			for range 2 {
				store, err = open(folder, WAL, false)
				must(t, err)
				expect(t, store, want)
				next := entries(want[len(want)-1].Index+1, 1, 1, 100)
				must(t, store.StoreLogs(next))
				must(t, store.Close())
				want = slices.Concat(want, next)
			}
		})
	}
}

func TestAppendToAnEmptyLogIsNoDamage(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, _ func() (*Store, error)) {
		must(t, store.CheckFiles())
		must(t, store.StoreLogs(entries(500, 1, 1, 10)))
		must(t, store.CheckFiles())
	})
}

func TestLostListOfSegmentsDeletesNone(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "log")
	store, err := open(folder, WAL, true)
	must(t, err)
	must(t, store.StoreLogs(entries(7, 1, 0, 10)))
	must(t, store.Close())
	must(t, os.Remove(filepath.Join(folder, "wal-meta.db")))
	before, _ := filepath.Glob(filepath.Join(folder, "*"))
	_, err = open(folder, WAL, false)
	after, _ := filepath.Glob(filepath.Join(folder, "*"))
	if _, damaged := errors.AsType[*durable.DamageError](err); !damaged || !slices.Equal(before, after) {
		t.Fatalf("got %v, and the files %q became %q", err, before, after)
	}
}
