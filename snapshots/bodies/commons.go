package bodies

import (
	"runtime"

	"github.com/cockroachdb/pebble/v2"
)

// Allowance is memory that the stores of a node divide among them.
type Allowance interface {
	// Limit is how much this store may use now, and Set tells the others how much it does.
	Limit() int64
	Set(bytes int64)
}

// unshared is the Allowance of a store that is alone.
type unshared int64

func (u unshared) Limit() int64 { return int64(u) }
func (unshared) Set(int64)      {}

// RecentBytes is the part of Options.MemoryBytes that is for new bodies.
func RecentBytes(memoryBytes int64) int64 { return memoryBytes * 3 / 8 }

// FetchedBytes is the part of Options.MemoryBytes that is for bodies that were read from the disk.
func FetchedBytes(memoryBytes int64) int64 { return memoryBytes / 8 }

// Caches are Pebble's caches of blocks and of open files, for all the stores of a node.
type Caches struct {
	blocks *pebble.Cache
	files  *pebble.FileCache
}

// NewCaches takes Options.MemoryBytes.
func NewCaches(memoryBytes int64) *Caches {
	// This is Pebble's own bound for one database.
	const openFiles = 1000
	return &Caches{pebble.NewCache(memoryBytes / 2), pebble.NewFileCache(runtime.GOMAXPROCS(0), openFiles)}
}

// Close frees the caches once the last store has closed too.
func (c *Caches) Close() {
	c.blocks.Unref()
	c.files.Unref()
}

// cacheLimit is the most that the new bodies may take now.
func (b *Store) cacheLimit() int { return min(b.options.CacheBytes, int(b.options.Recent.Limit())) }

// reportCache claims three times what is cached, since the cache needs that much room when the disk falls behind.
func (b *Store) reportCache() {
	b.options.Recent.Set(int64(min(3*b.cachedBytes, b.options.CacheBytes)))
}

// Shed leaves the caches to the stores of other namespaces. The goroutine that applies the log calls it, and waits for the disk.
func (b *Store) Shed() error {
	// A few bodies are not worth a write.
	const fewBytes = 32 << 10
	b.fetched.clear()
	defer b.reportCache()
	for b.cachedBytes > fewBytes {
		if b.writing.job == nil {
			b.coolBeyond(0)
			if err := b.startWrite(min(b.cachedBytes, writeBytes)); err != nil {
				return err
			}
		}
		if err := b.finishWrite(); err != nil {
			return err
		}
	}
	return nil
}
