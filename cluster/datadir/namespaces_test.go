package datadir

import (
	"os"
	"slices"
	"testing"
)

func TestAFolderThatWasPutAsideIsNoCopy(t *testing.T) {
	dataDir, own := t.TempDir(), Copy{Name: "billing-eu", ID: NewID()}
	path := own.Path(dataDir)
	for _, folder := range []string{path, path + "-old", path + "-", path + "_copy", path + ".bak", own.Staging(dataDir)} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if copies, err := Copies(dataDir); err != nil || !slices.Equal(copies, []Copy{own}) {
		t.Errorf("the copies are %v: %v", copies, err)
	}
}
