//go:build cgo

package memory

import "runtime"

// outsideGo is what a busy node comes to map beside Go's own memory. With cgo, each thread has
// a stack of 8 MiB, and Pebble takes its cache and memtables from the C library.
func outsideGo() int64 {
	const stackBytes, blockedThreads, pebbleAndStaticBytes = 8 << 20, 12, 128 << 20
	return int64(runtime.GOMAXPROCS(0)+blockedThreads)*stackBytes + pebbleAndStaticBytes
}
