//go:build !unix

package datadir

import (
	"io"
	"os"
)

// lockForReading keeps a node from starting. On Windows its lock is to have the file open, unshared.
func lockForReading(path string) (io.Closer, error) { return os.Open(path) }
