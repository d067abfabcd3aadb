package disk

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"raftbus/test/faults/intercept"
)

// longestSync leaves time for a power cut to fall between a write and its sync.
const longestSync = 3 * time.Millisecond

// Kind is a kind of operation.
type Kind string

// The operations that change a disk.
const (
	Create Kind = "create"
	Write  Kind = "write"
	Resize Kind = "resize"
	Sync   Kind = "sync"
	Rename Kind = "rename"
	Link   Kind = "link"
	Remove Kind = "remove"
)

var kinds = map[int]Kind{
	unix.SYS_OPENAT: Create, unix.SYS_MKDIRAT: Create, unix.SYS_PWRITE64: Write,
	unix.SYS_FTRUNCATE: Resize, unix.SYS_FALLOCATE: Resize, unix.SYS_FSYNC: Sync, unix.SYS_FDATASYNC: Sync,
	unix.SYS_RENAMEAT: Rename, unix.SYS_RENAMEAT2: Rename, unix.SYS_LINKAT: Link, unix.SYS_UNLINKAT: Remove,
}

// Calls are the numbers of the system calls that Handle takes.
func Calls() []int { return slices.Collect(maps.Keys(kinds)) }

// Operation is about to happen. Path is relative to the disk's root.
type Operation struct {
	Kind Kind
	Path string
}

// Verdict is what becomes of an operation. The zero value lets it happen.
type Verdict struct {
	// Errno fails it.
	Errno syscall.Errno
	// Hang holds it until the next SetRule.
	Hang bool
	// Crash kills the process before it.
	Crash bool
}

// Rule judges operations, one at a time.
type Rule func(Operation) Verdict

// Disk is safe for concurrent use.
type Disk struct {
	// Root is the folder for the process to use.
	Root string
	// pins holds a hard link to each file that a power cut may bring back.
	pins string

	mutex  sync.Mutex
	rule   Rule
	hung   []*intercept.Call
	inodes map[uint64]*inode
	top    *inode
	// serial orders writes and syncs.
	serial      uint64
	folderSyncs int
	failure     error
}

// New makes an empty disk in a new folder.
func New(folder string) (*Disk, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	folder, err := filepath.EvalSymlinks(folder)
	d := &Disk{Root: filepath.Join(folder, "root"), pins: filepath.Join(folder, "pins"), inodes: map[uint64]*inode{}}
	if err = errors.Join(err, os.Mkdir(d.Root, 0o700), os.Mkdir(d.pins, 0o700)); err != nil {
		return nil, err
	}
	return d, d.WriteBack()
}

// Close releases the disk's files, and reports any failure of the disk's own bookkeeping.
func (d *Disk) Close() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.forget(nil)
	return d.failure
}

// SetRule replaces the rule, and lets hung operations go on. With nil, all operations happen.
func (d *Disk) SetRule(rule Rule) {
	d.mutex.Lock()
	hung := d.hung
	d.rule, d.hung = rule, nil
	d.mutex.Unlock()
	for _, call := range hung {
		if call.Process.Running() {
			d.Handle(call)
		}
	}
}

// Handle takes one of Calls.
func (d *Disk) Handle(call *intercept.Call) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	kind := kinds[call.Number]
	switch verdict := d.judge(call, kind); {
	case verdict.Crash:
		_ = call.Process.Kill() // Fails only if it has ended already.
	case verdict.Hang:
		d.hung = append(d.hung, call)
	case verdict.Errno != 0:
		call.Fail(verdict.Errno)
	case kind == Sync:
		d.sync(call)
	case kind == Write:
		d.remember(call, int64(call.Args[3]), int64(call.Args[2]))
		call.Proceed()
	default:
		call.Proceed()
	}
}

func (d *Disk) judge(call *intercept.Call, kind Kind) Verdict {
	if d.rule == nil {
		return Verdict{}
	}
	var path string
	if kind == Write || kind == Resize || kind == Sync {
		path, _ = os.Readlink(call.Descriptor(0))
	} else {
		path = call.Path(0)
	}
	if path, onDisk := strings.CutPrefix(path, d.Root+"/"); onDisk {
		return d.rule(Operation{kind, path})
	}
	return Verdict{}
}

// note keeps a failure of the bookkeeping. A file or a process may vanish at any time, which is none.
func (d *Disk) note(err error) {
	// The kernel denies access to the descriptors of a process that is dying.
	if d.failure == nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.EACCES) {
		d.failure = err
	}
}

// remember keeps the bytes that a write is about to replace.
func (d *Disk) remember(call *intercept.Call, offset, size int64) {
	file, err := d.track(call.Descriptor(0))
	if d.note(err); err != nil {
		return
	}
	d.serial++
	old := make([]byte, size)
	_, _ = file.handle.ReadAt(old, offset) // Past the end of the file there were zeros.
	file.overwritten = append(file.overwritten, extent{d.serial, offset, old})
}

func (d *Disk) sync(call *intercept.Call) {
	synced := func() {}
	target, err := d.track(call.Descriptor(0))
	switch {
	case err != nil:
	case target.names != nil:
		err = d.list(target)
		if d.folderSyncs++; d.folderSyncs%64 == 0 {
			d.forgetUnreachable()
		}
	default:
		d.serial++
		serial, size := d.serial, target.currentSize()
		synced = func() { target.synced(serial, size) }
	}
	d.note(err)
	time.AfterFunc(rand.N(longestSync), func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		synced()
		call.Return(0)
	})
}
