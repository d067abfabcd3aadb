package memory

import (
	"syscall"

	"github.com/prometheus/procfs"
)

// dataRlimit is what `ulimit -d` and systemd's LimitDATA set. Linux applies it to Go's whole heap.
func dataRlimit() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) != nil {
		return noRlimit
	}
	return limit.Cur
}

// dataBytes is what counts against the data rlimit now, or zero if that cannot be read.
func dataBytes() int64 {
	process, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return int64(status.VmData)
}
