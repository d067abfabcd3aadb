package datadir

import (
	"time"

	"golang.org/x/sys/unix"
)

// timesOf reports false unless the file system knows when the file was made.
func timesOf(path string) (times fileTimes, known bool) {
	var status unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME|unix.STATX_MTIME|unix.STATX_CTIME, &status)
	known = err == nil && status.Mask&unix.STATX_BTIME != 0
	at := func(stamp unix.StatxTimestamp) time.Time { return time.Unix(stamp.Sec, int64(stamp.Nsec)) }
	return fileTimes{born: at(status.Btime), modified: at(status.Mtime), changed: at(status.Ctime)}, known
}
