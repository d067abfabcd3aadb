package durable

import "golang.org/x/sys/unix"

// DropCached asks the kernel to reuse the memory that caches a file. It is only advice, so a refusal does not matter.
func DropCached(descriptor uintptr) { _ = unix.Fadvise(int(descriptor), 0, 0, unix.FADV_DONTNEED) }
