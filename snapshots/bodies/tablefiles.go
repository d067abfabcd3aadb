package bodies

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/snapshots/durable"
)

// tableWriteBytes lets the kernel keep a table in large pages, which cost far less to fill, write back and free.
const tableWriteBytes = 256 << 10

// tableFS suits Pebble's file access to queues, which write and read their bodies in order.
// It notes each table's checksum as it is written, so that a snapshot need not read the table back.
type tableFS struct {
	vfs.FS
	// folder is the live store's. A table made elsewhere is a checkpoint's copy, which may have copied damage.
	folder string
	// written holds a writtenTable under each file's name, until Pebble removes the file.
	written sync.Map
}

type writtenTable struct {
	durable.Digest
	info os.FileInfo
}

// Open drops Pebble's hint of random access, which would turn the kernel's read-ahead off.
func (fs *tableFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) { return fs.FS.Open(name) }

func (fs *tableFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, tableSuffix) || filepath.Dir(name) != fs.folder {
		return file, err
	}
	table := &newTable{File: file, fs: fs, path: name}
	table.buffer = bufio.NewWriterSize(io.MultiWriter(file, &table.sum), tableWriteBytes)
	return table, nil
}

// Link passes the checksum on to the name that Pebble gives a table which it ingests.
func (fs *tableFS) Link(from, to string) error {
	err := fs.FS.Link(from, to)
	if noted, found := fs.written.Load(filepath.Base(from)); found && err == nil && filepath.Dir(to) == fs.folder {
		fs.written.Store(filepath.Base(to), noted)
	}
	return err
}

func (fs *tableFS) Remove(name string) error {
	fs.written.Delete(filepath.Base(name))
	return fs.FS.Remove(name)
}

// digestAsWritten knows a link to a table that was written here, unless something has changed it since.
func (fs *tableFS) digestAsWritten(link string) (durable.Digest, bool) {
	noted, _ := fs.written.Load(filepath.Base(link))
	table, found := noted.(writtenTable)
	now, err := os.Stat(link)
	return table.Digest, found && err == nil && os.SameFile(now, table.info) && now.Size() == table.Size && now.ModTime().Equal(table.info.ModTime())
}

// newTable is only appended to, and Pebble syncs every table that it finishes.
type newTable struct {
	vfs.File
	fs     *tableFS
	path   string
	buffer *bufio.Writer
	sum    durable.Digest
}

func (t *newTable) Write(data []byte) (int, error) { return t.buffer.Write(data) }
func (t *newTable) Sync() error                    { return errors.Join(t.buffer.Flush(), t.File.Sync()) }
func (t *newTable) SyncData() error                { return errors.Join(t.buffer.Flush(), t.File.SyncData()) }

// Close leaves nothing cached: a body that has come this far is read much later, and would push the log out of memory meanwhile.
func (t *newTable) Close() error {
	flushErr := t.buffer.Flush()
	durable.DropCached(t.Fd())
	if err := errors.Join(flushErr, t.File.Close()); err != nil {
		return err
	}
	info, err := os.Stat(t.path)
	if err == nil {
		t.fs.written.Store(filepath.Base(t.path), writtenTable{t.sum, info})
	}
	return err
}
