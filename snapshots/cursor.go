package snapshots

import (
	"bytes"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// cursorLife bounds how long a cursor keeps memtables and files that Pebble has replaced in the background.
const cursorLife = time.Second

// cursor keeps its place between reads. A queue asks for the body next to the last, which is then a step instead of a search.
type cursor struct {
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
	var err error
	if c.iterator == nil {
		if c.iterator, err = db.NewIter(nil); err != nil {
			return nil, false
		}
		c.expiry = time.AfterFunc(cursorLife, c.reset)
	}
	if !c.iterator.SeekGE(key) || !bytes.Equal(c.iterator.Key(), key) {
		return nil, false
	}
	value, err = c.iterator.ValueAndErr()
	return bytes.Clone(value), err == nil
}

// reset must follow every change, since an iterator sees the store as it was and keeps its old files.
func (c *cursor) reset() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.iterator != nil {
		c.expiry.Stop()
		_ = c.iterator.Close() // Its error is that of a read, which Get has repeated.
		c.iterator = nil
	}
}
