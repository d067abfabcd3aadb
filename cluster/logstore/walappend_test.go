package logstore

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
)

func TestSegmentsHaveTheBytesThatTheLibraryAloneWrites(t *testing.T) {
	t.Parallel()
	ownFolder, plainFolder := t.TempDir(), t.TempDir()
	own, err := openWAL(ownFolder, Options{Create: true, Logger: hclog.NewNullLogger()})
	must(t, err)
	must(t, createSegmentList(plainFolder))
	plain, err := wal.Open(plainFolder, wal.WithSegmentSize(segmentBytes), wal.WithSegmentFiler(newFiler(plainFolder)))
	must(t, err)
	random, index := rand.NewChaCha8([32]byte{}), uint64(0)
	// The memory of one append is used for a smaller one, outgrown, and then too large to be kept.
	for _, sizes := range [][]int{{100_000}, {0, 7, 3000}, {300_000, 1}, {5 << 20}, {9, 9}} {
		var entries []*raft.Log
		for _, size := range sizes {
			index++
			entry := &raft.Log{Index: index, Term: 3, Data: make([]byte, size)}
			_, _ = random.Read(entry.Data)
			entry.Extensions = entryChecksum(entry)
			entries = append(entries, entry)
		}
		must(t, own.StoreLogs(entries))
		must(t, plain.StoreLogs(entries))
	}
	must(t, own.Close())
	must(t, plain.Close())

	paths, err := filepath.Glob(filepath.Join(plainFolder, "*.wal"))
	must(t, err)
	if len(paths) != 1 {
		t.Fatalf("the segments are %q, not one", paths)
	}
	want, err := os.ReadFile(paths[0])
	must(t, err)
	got, err := os.ReadFile(filepath.Join(ownFolder, filepath.Base(paths[0])))
	must(t, err)
	if !bytes.Equal(want, got) {
		t.Error("the segments differ")
	}
}
