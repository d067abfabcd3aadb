package bodies

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"raftbus/fsm/model"
	"raftbus/snapshots/bodies/bodiestest"
)

// countedReads counts what the store asks of Pebble, whose own cache would hide a second read from the file system.
type countedReads struct {
	database
	bodiestest.Gate
	count atomic.Int32
}

func (db *countedReads) get(key partKey) ([]byte, error) {
	db.count.Add(1)
	db.Pass()
	return db.database.get(key)
}

func newColdDisk(t *testing.T) (*disk, *countedReads) {
	d := newDisk(t)
	reads := &countedReads{database: d.database}
	d.database = reads
	for range 200 {
		d.Add(1, 1024)
	}
	return d, reads
}

func (d *disk) expectFirstPart(blob model.BlobID) {
	if data, err := d.FirstPart(blob); err != nil || !bytes.Equal(data, d.Live[blob][0]) {
		d.t.Errorf("blob %d was read as %.20q, %v", blob, data, err)
	}
}

func (d *disk) prefetchedParts() int {
	d.mutex.RLock()
	defer d.mutex.RUnlock()
	return len(d.prefetched)
}

func TestPrefetchedPartsAreReadOnceAndKeptUntilTheLastListEnds(t *testing.T) {
	d, reads := newColdDisk(t)
	d.Drop(3)
	first, endFirst := context.WithCancel(t.Context())
	second, endSecond := context.WithCancel(t.Context())
	must(t, d.Prefetch(first, []model.BlobID{1, 2, 3, d.LastBlob}))
	must(t, d.Prefetch(second, []model.BlobID{2, 4}))
	d.expectFirstPart(1)
	for endFirst(); d.prefetchedParts() > 2; {
		runtime.Gosched()
	}
	d.expectFirstPart(2)
	d.expectFirstPart(4)
	if count := reads.count.Load(); count != 3 {
		t.Errorf("three cold blobs took %d reads", count)
	}
	for endSecond(); d.prefetchedParts() > 0; {
		runtime.Gosched()
	}
}

// A follower may be told that the leader has a part just before its own read ends.
func TestTheApplierJoinsAReadThatIsUnderWay(t *testing.T) {
	d, reads := newColdDisk(t)
	reached, ended := reads.Shut(), make(chan error)
	go func() { ended <- d.Prefetch(t.Context(), []model.BlobID{1}) }()
	<-reached
	go reads.Open()
	d.expectFirstPart(1)
	must(t, <-ended)
	if count := reads.count.Load(); count != 1 {
		t.Errorf("one blob took %d reads", count)
	}
}

func TestAPrefetchThatFailsKeepsNothing(t *testing.T) {
	d, _ := newColdDisk(t)
	must(t, d.Close())
	if err := d.Prefetch(t.Context(), []model.BlobID{1, d.LastBlob}); !errors.Is(err, ErrClosed) || d.prefetchedParts() > 0 {
		t.Errorf("it gave %v, and keeps %d parts", err, d.prefetchedParts())
	}
}

func TestABlobIsCalledColdBeforeItLeavesTheCache(t *testing.T) {
	d := newDisk(t)
	for range 1000 {
		d.Drop(d.Add(1, 256))
	}
	if d.ColdThrough() != 0 {
		t.Fatalf("with no backlog, the blobs through %d are cold", d.ColdThrough())
	}
	marks := map[model.BlobID]bool{}
	for range 1000 {
		d.Add(1, 256)
		marks[d.ColdThrough()] = true
		for blob := max(d.ColdThrough()+1, 1001); blob <= d.LastBlob; blob++ {
			if part, cached := d.cache.Get(keyOf(blob, 0).row()); !cached || part.arrival.written {
				t.Fatalf("blob %d is on its way out, and only those through %d are cold", blob, d.ColdThrough())
			}
		}
	}
	if len(marks) > 100 {
		t.Errorf("the mark moved %d times in 1,000 entries", len(marks))
	}
}
