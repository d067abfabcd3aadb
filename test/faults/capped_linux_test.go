package faults

import (
	"encoding/binary"
	"io/fs"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"raftbus/test/faults/intercept"
)

// What each node has in a run that is capped.
const cappedMemory, cappedDisk = 1 << 30, 2 << 30

// reportCappedDisk answers statfs as a disk of cappedDisk would. Writes do not fail beyond it: that is a violation instead.
func (n *node) reportCappedDisk(call *intercept.Call) {
	const blockBytes = 4096
	used, counted := int64(0), map[uint64]bool{}
	// Files come and go during the walk, and snapshots share theirs with the body store.
	_ = filepath.WalkDir(n.data(), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			if stat := info.Sys().(*syscall.Stat_t); !counted[stat.Ino] {
				counted[stat.Ino] = true
				used += stat.Blocks * 512
			}
		}
		return nil
	})
	if used > cappedDisk {
		n.run.history.Report("I12", "%s has filled its disk with %d bytes", n.name, used)
	}
	free := uint64(max(cappedDisk-used, 0) / blockBytes)
	answer, err := binary.Append(nil, binary.NativeEndian, unix.Statfs_t{
		Bsize: blockBytes, Frsize: blockBytes, Blocks: cappedDisk / blockBytes, Bfree: free, Bavail: free,
	})
	if err != nil || call.Write(1, answer) != nil {
		call.Fail(unix.EIO)
		return
	}
	call.Return(0)
}
