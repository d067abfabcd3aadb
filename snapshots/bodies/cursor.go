package bodies

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// cursorLife bounds how long a cursor keeps memtables and files that Pebble has replaced in the background.
const cursorLife = time.Second

// cursor keeps its place between reads. A queue asks for the body next to the last, which is then a step instead of a search.
type cursor struct {
	// outdated is set when Pebble has changed since the iterator was made.
	outdated atomic.Bool
	// mutex is held for as long as the disk takes, so only close ever waits for it.
	mutex    sync.Mutex
	iterator *pebble.Iterator
	expiry   *time.Timer
}

// read reports false if it is busy, or fails to find the key for any reason. A plain Get then has the last word.
func (c *cursor) read(db *pebble.DB, key []byte) (value []byte, found bool) {
	if !c.mutex.TryLock() {
		return nil, false
	}
	defer c.mutex.Unlock()
	if c.outdated.Swap(false) {
		c.dropIterator()
	}
	var err error
	if c.iterator == nil {
		if c.iterator, err = db.NewIter(nil); err != nil {
			return nil, false
		}
		c.expiry = time.AfterFunc(cursorLife, c.close)
	}
	if !c.iterator.SeekGE(key) || !bytes.Equal(c.iterator.Key(), key) {
		return nil, false
	}
	value, err = c.iterator.ValueAndErr()
	return bytes.Clone(value), err == nil
}

// reset must follow every change, since an iterator sees the store as it was and keeps its old
// files. It does not wait for a read in progress: the next read, or the timer, drops that iterator.
func (c *cursor) reset() {
	c.outdated.Store(true)
	if c.mutex.TryLock() {
		defer c.mutex.Unlock()
		c.dropIterator()
	}
}

func (c *cursor) close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.dropIterator()
}

func (c *cursor) dropIterator() {
	if c.iterator != nil {
		c.expiry.Stop()
		_ = c.iterator.Close() // Its error is that of a read, which Get has repeated.
		c.iterator = nil
	}
}
