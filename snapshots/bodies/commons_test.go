package bodies

import (
	"testing"

	"raftbus/fsm/model"
)

// allowance is one whose limit the test sets, as the stores of other namespaces would.
type allowance struct{ limit, used int64 }

func (a *allowance) Limit() int64    { return a.limit }
func (a *allowance) Set(bytes int64) { a.used = bytes }

func TestTheCacheGivesWayToOtherStoresAndLosesNothing(t *testing.T) {
	d, recent := newDisk(t), &allowance{limit: 1 << 20}
	d.options.CacheBytes, d.options.Recent = 1<<20, recent
	for range 200 {
		d.Add(1, 1024)
	}
	if d.cachedBytes < 200<<10 || recent.used < int64(d.cachedBytes) {
		t.Fatalf("alone, the store caches %d bytes and claims %d", d.cachedBytes, recent.used)
	}
	recent.limit = 150 << 10
	d.Add(1, 1024)
	if int64(d.cachedBytes) > recent.limit {
		t.Fatalf("the store caches %d bytes, above its allowance of %d", d.cachedBytes, recent.limit)
	}
	recent.limit = 1 << 20
	for range 200 {
		d.Add(1, 1024)
	}
	must(t, d.Shed())
	if recent.used != 0 || d.ColdThrough() != model.BlobID(401) {
		t.Fatalf("after Shed the store claims %d bytes, and is cold through blob %d", recent.used, d.ColdThrough())
	}
	d.Drop(400)
	d.Check()
}
