package snapshots

import (
	"bufio"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// tableWriteBytes lets the kernel keep a table in large pages, which cost far less to fill, write back and free.
const tableWriteBytes = 256 << 10

// streamingFS suits Pebble's file access to queues, which write and read their bodies in order.
type streamingFS struct{ vfs.FS }

// Open drops Pebble's hint of random access, which would turn the kernel's read-ahead off.
func (fs streamingFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	return fs.FS.Open(name)
}

func (fs streamingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, tableSuffix) {
		return file, err
	}
	return &bufferedTable{file, bufio.NewWriterSize(file, tableWriteBytes)}, nil
}

// bufferedTable is only appended to, and Pebble syncs every table that it finishes.
type bufferedTable struct {
	vfs.File
	buffer *bufio.Writer
}

func (t *bufferedTable) Write(data []byte) (int, error) { return t.buffer.Write(data) }
func (t *bufferedTable) Sync() error                    { return errors.Join(t.buffer.Flush(), t.File.Sync()) }
func (t *bufferedTable) SyncData() error                { return errors.Join(t.buffer.Flush(), t.File.SyncData()) }

// Close leaves nothing cached: a body that has come this far is read much later, and would push the log out of memory meanwhile.
func (t *bufferedTable) Close() error {
	err := t.buffer.Flush()
	dropCached(t.Fd())
	return errors.Join(err, t.File.Close())
}
