package logstore

import (
	"errors"
	"os"
	"syscall"
)

// syncData makes a file's content and size durable.
func syncData(file *os.File) error {
	for {
		if err := syscall.Fdatasync(int(file.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
