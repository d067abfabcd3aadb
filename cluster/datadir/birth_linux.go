package datadir

import (
	"time"

	"golang.org/x/sys/unix"
)

// birthOf tells when a file was made, and when it was last written. Not every file system knows the first.
func birthOf(path string) (born, modified time.Time, known bool) {
	var status unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME|unix.STATX_MTIME, &status)
	known = err == nil && status.Mask&unix.STATX_BTIME != 0
	return time.Unix(status.Btime.Sec, int64(status.Btime.Nsec)), time.Unix(status.Mtime.Sec, int64(status.Mtime.Nsec)), known
}
