package logstore

import (
	"os"
	"path/filepath"
	"testing"
)

func folderBytes(t *testing.T, folder string) (size int64) {
	files, err := os.ReadDir(folder)
	must(t, err)
	for _, file := range files {
		info, err := file.Info()
		must(t, err)
		size += info.Size()
	}
	return size
}

func TestAShortLogGivesItsSpaceBack(t *testing.T) {
	const mostBytes, leastWaste = 1 << 20, 32 << 20
	folder := filepath.Join(t.TempDir(), "log")
	store, err := open(folder, Bolt, true)
	must(t, err)
	must(t, store.SetUint64(termKey, 7))
	log := entries(1, 200, 7, 256<<10)
	must(t, store.StoreLogs(log))
	if shrunk, err := store.Shrink(mostBytes, leastWaste); shrunk || err != nil {
		t.Fatalf("a long log was copied: %t, %v", shrunk, err)
	}
	must(t, store.DeleteRange(0, 198))
	// A crash in the middle of an earlier attempt left these.
	must(t, os.WriteFile(store.path+".new", []byte("half a copy"), 0o600))
	must(t, os.Link(store.path, store.path+".old"))
	if shrunk, err := store.Shrink(mostBytes, leastWaste); !shrunk || err != nil || folderBytes(t, folder) > leastWaste/2 {
		t.Fatalf("the folder holds %d bytes: %t, %v", folderBytes(t, folder), shrunk, err)
	}
	must(t, store.CheckFiles())
	log = append(log[198:], entries(201, 2, 7, 10)...)
	must(t, store.StoreLogs(log[2:]))
	must(t, store.Close())

	store, err = open(folder, Bolt, false)
	must(t, err)
	expect(t, store, log)
	if term, err := store.Term(); term != 7 || err != nil {
		t.Errorf("the term is %d: %v", term, err)
	}
	must(t, store.Close())
}
