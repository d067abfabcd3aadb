package bodiestest

import (
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Gate holds up whoever passes it, from Shut until Open. The zero value is open.
type Gate struct{ shut atomic.Pointer[closure] }

// closure is one span in which a gate is shut.
type closure struct{ reached, over chan struct{} }

// Shut returns a channel that gets a value once somebody waits.
func (g *Gate) Shut() (reached <-chan struct{}) {
	c := &closure{reached: make(chan struct{}, 1), over: make(chan struct{})}
	g.shut.Store(c)
	return c.reached
}

// Open does nothing to a gate that is open.
func (g *Gate) Open() {
	if c := g.shut.Swap(nil); c != nil {
		close(c.over)
	}
}

// Pass waits while the gate is shut.
func (g *Gate) Pass() {
	if c := g.shut.Load(); c != nil {
		select {
		case c.reached <- struct{}{}:
		default:
		}
		<-c.over
	}
}

// Reads is the real file system, on which every read of one of Pebble's tables passes the gate.
func (g *Gate) Reads() vfs.FS { return gatedFS{vfs.Default, g} }

type gatedFS struct {
	vfs.FS
	gate *Gate
}

func (fs gatedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, options...)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return gatedFile{file, fs.gate}, nil
}

type gatedFile struct {
	vfs.File
	gate *Gate
}

func (f gatedFile) ReadAt(into []byte, offset int64) (int, error) {
	f.gate.Pass()
	return f.File.ReadAt(into, offset)
}
