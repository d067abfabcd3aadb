package disk

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// sectorBytes is the most that a disk writes atomically.
const sectorBytes = 512

// inode is what has been synced of a file or a folder.
type inode struct {
	// handle also keeps the inode's number from being used again.
	handle *os.File
	// names is nil for a file.
	names map[string]*inode

	pin         string
	size        int64
	syncedAt    uint64
	overwritten []extent
}

type extent struct {
	serial uint64
	offset int64
	old    []byte
}

func numberOf(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (i *inode) path() string { return "/proc/self/fd/" + strconv.Itoa(int(i.handle.Fd())) }

func (i *inode) status() (status unix.Stat_t) {
	_ = unix.Fstat(int(i.handle.Fd()), &status) // Cannot fail on an open file.
	return status
}

func (i *inode) currentSize() int64 { return i.status().Size }

func (i *inode) synced(serial uint64, size int64) {
	if serial > i.syncedAt {
		i.syncedAt, i.size = serial, size
		i.overwritten = slices.DeleteFunc(i.overwritten, func(e extent) bool { return e.serial < serial })
	}
}

// track finds the inode at path. Of one that is new, nothing has been synced.
func (d *Disk) track(path string) (*inode, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if known := d.inodes[numberOf(info)]; known != nil {
		return known, nil
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	found := &inode{handle: handle}
	number := found.status().Ino
	switch {
	case number != numberOf(info):
		err = os.ErrNotExist
	case info.IsDir():
		found.names = map[string]*inode{}
	default:
		found.pin = filepath.Join(d.pins, strconv.FormatUint(number, 10))
		err = unix.Linkat(unix.AT_FDCWD, found.path(), unix.AT_FDCWD, found.pin, unix.AT_SYMLINK_FOLLOW)
	}
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	d.inodes[number] = found
	return found, nil
}

// list makes a folder's present names the ones that last. It starts again if a rename overtakes it.
func (d *Disk) list(folder *inode) (err error) {
	for range 100 {
		var entries []os.DirEntry
		if entries, err = os.ReadDir(folder.path()); err != nil {
			return err
		}
		names := map[string]*inode{}
		for i := 0; i < len(entries) && err == nil; i++ {
			names[entries[i].Name()], err = d.track(folder.path() + "/" + entries[i].Name())
		}
		if err == nil {
			folder.names = names
			return nil
		}
	}
	return err
}

// walk visits an inode, and then what its lasting names lead to.
func walk(from *inode, visit func(*inode) error) error {
	err := visit(from)
	for _, child := range from.names {
		err = errors.Join(err, walk(child, visit))
	}
	return err
}

// forgetUnreachable releases what neither exists now nor could come back.
func (d *Disk) forgetUnreachable() {
	keep := map[*inode]bool{}
	for _, i := range d.inodes {
		if links := i.status().Nlink; links > 1 || (i.names != nil && links > 0) {
			_ = walk(i, func(reached *inode) error { keep[reached] = true; return nil })
		}
	}
	d.forget(keep)
}

func (d *Disk) forget(keep map[*inode]bool) {
	for number, i := range d.inodes {
		if keep[i] {
			continue
		}
		delete(d.inodes, number)
		if d.note(i.handle.Close()); i.pin != "" {
			d.note(os.Remove(i.pin))
		}
	}
}

// WriteBack makes everything last as it is now, as a kernel does when left alone. Call it after changing the disk from outside.
func (d *Disk) WriteBack() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.writeBack()
}

func (d *Disk) writeBack() (err error) {
	if d.top, err = d.track(d.Root); err != nil {
		return err
	}
	d.serial++
	return walk(d.top, func(i *inode) error {
		if i.names == nil {
			i.synced(d.serial, i.currentSize())
		} else if err := d.list(i); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

// PowerCut drops what was not synced. The process must have ended. With a source of randomness it
// tears instead: each unsynced sector may last, files end anywhere, and unsynced names may all last.
func (d *Disk) PowerCut(tear *rand.Rand) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	namesLast := tear != nil && tear.IntN(2) == 0
	err := walk(d.top, func(i *inode) error {
		switch {
		case i.names == nil:
			return i.revert(tear)
		case namesLast:
			return d.list(i)
		}
		return nil
	})
	if err = errors.Join(err, os.RemoveAll(d.Root), d.top.rebuild(d.Root)); err != nil {
		return err
	}
	d.forget(nil)
	return d.writeBack()
}

func (i *inode) revert(tear *rand.Rand) error {
	size := i.currentSize()
	if size <= i.size && len(i.overwritten) == 0 {
		return nil
	}
	if size > i.size && tear != nil {
		i.size += tear.Int64N(size - i.size + 1)
	}
	file, err := os.OpenFile(i.pin, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	lasts := map[int64]bool{}
	for _, e := range slices.Backward(i.overwritten) {
		for offset, old := e.offset, e.old; len(old) > 0; {
			sector, length := offset/sectorBytes, min(int64(len(old)), sectorBytes-offset%sectorBytes)
			if _, decided := lasts[sector]; !decided {
				lasts[sector] = tear != nil && tear.IntN(3) > 0
			}
			if !lasts[sector] && err == nil {
				_, err = file.WriteAt(old[:length], offset)
			}
			offset, old = offset+length, old[length:]
		}
	}
	i.overwritten = nil
	return errors.Join(err, file.Truncate(min(size, i.size)), file.Close())
}

func (i *inode) rebuild(path string) error {
	if i.names == nil {
		return os.Link(i.pin, path)
	}
	err := os.Mkdir(path, 0o700)
	for name, child := range i.names {
		err = errors.Join(err, child.rebuild(filepath.Join(path, name)))
	}
	return err
}
