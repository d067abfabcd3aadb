//go:build unix

package datadir

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// lockForReading keeps a node from starting, without writing to the lock file.
func lockForReading(path string) (io.Closer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_RDLCK}); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
