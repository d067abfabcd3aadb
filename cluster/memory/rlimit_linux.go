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

// processBytes is what counts against the data rlimit now, and what is resident. Both are zero if they cannot be read.
func processBytes() (data, resident int64) {
	process, err := procfs.Self()
	if err != nil {
		return 0, 0
	}
	status, _ := process.NewStatus()
	return int64(status.VmData), int64(status.VmRSS)
}
