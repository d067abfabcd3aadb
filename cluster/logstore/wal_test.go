package logstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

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
			must(t, errors.Join(os.WriteFile(metaFile, meta, 0o600), os.Remove(filepath.Join(folder, knownEndName))))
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

func TestLastSegmentThatIsCutOrGoneAfterACrashIsDamage(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "log")
	store, err := open(folder, WAL, true)
	must(t, err)
	must(t, errors.Join(store.SetUint64(termKey, 1), store.StoreLogs(entries(1, 1, 1, 100)), store.CheckFiles()))
	must(t, store.StoreLogs(entries(2, 20, 1, 100)))
	record, err := os.ReadFile(filepath.Join(folder, knownEndName))
	must(t, errors.Join(err, store.Close()))
	// A crash would have left the record as it was.
	must(t, os.WriteFile(filepath.Join(folder, knownEndName), record, 0o600))
	segments, err := filepath.Glob(filepath.Join(folder, "*.wal"))
	must(t, err)
	for _, size := range []int64{1024, 0, -1} {
		if size >= 0 {
			must(t, os.Truncate(segments[0], size))
		} else {
			must(t, os.Remove(segments[0]))
		}
		if _, err := openFinalized(folder); !isDamage(err) {
			t.Fatalf("a size of %d gave %v", size, err)
		}
	}
}

func openFinalized(folder string) (*Store, error) {
	return Open(folder, Options{
		Kind: WAL, Owner: "me", Logger: hclog.NewNullLogger(), Synced: func(time.Duration) {}, Finalized: func() bool { return true },
	})
}

func TestSegmentThatACrashLeftShortIsNoDamage(t *testing.T) {
	for name, written := range map[string]uint64{"still empty": 0, "used by the first release": 2} {
		t.Run(name, func(t *testing.T) {
			folder, log := filepath.Join(t.TempDir(), "log"), entries(1, 3, 0, 100)
			store, err := open(folder, WAL, true)
			must(t, err)
			for _, entry := range log[:written] {
				must(t, store.StoreLog(entry))
			}
			segments, err := filepath.Glob(filepath.Join(folder, "*.wal"))
			must(t, errors.Join(err, store.Close(), os.Truncate(segments[0], int64(written)*256)))
			store, err = open(folder, WAL, false)
			must(t, err)
			must(t, errors.Join(store.StoreLogs(log[written:]), store.Close()))
			store, err = openFinalized(folder)
			must(t, err)
			expect(t, store, log)
			must(t, store.Close())
		})
	}
}
