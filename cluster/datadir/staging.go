package datadir

import (
	"os"
	"path/filepath"
)

// Staging is where a backup is unpacked before it becomes the copy. FinishErasing removes what a crash leaves there.
func (c Copy) Staging(dataDir string) string { return c.Path(dataDir) + ".unpacking" + erasingSuffix }

// HasNamespaces reports whether a node's cluster has ever had a namespace other than default.
func HasNamespaces(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, NamespacesName))
	return err == nil
}
