package memory

import "syscall"

// dataRlimit is what `ulimit -d` and systemd's LimitDATA set. Linux applies it to Go's whole heap.
func dataRlimit() uint64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) != nil {
		return noRlimit
	}
	return limit.Cur
}
