package bodies

import (
	"bytes"
	"maps"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

// gate holds up whoever passes it, from shut until open.
type gate struct {
	reached chan struct{}
	mutex   sync.RWMutex
}

func (g *gate) shut() { g.mutex.Lock() }
func (g *gate) open() { g.mutex.Unlock() }

func (g *gate) pass() {
	if !g.mutex.TryRLock() {
		select {
		case g.reached <- struct{}{}:
		default:
		}
		g.mutex.RLock()
	}
	g.mutex.RUnlock()
}

type gatedReads struct {
	vfs.FS
	*gate
}

type gatedFile struct {
	vfs.File
	*gate
}

func (fs gatedReads) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, options...)
	if err != nil {
		return nil, err
	}
	return gatedFile{file, fs.gate}, nil
}

func (f gatedFile) ReadAt(into []byte, offset int64) (int, error) {
	f.pass()
	return f.File.ReadAt(into, offset)
}

type gatedWrites struct {
	database
	*gate
}

func (db gatedWrites) store(parts []fsm.StoredPart) error {
	db.pass()
	return db.database.store(parts)
}

func TestAReadThatWaitsForTheDiskHoldsUpNoOne(t *testing.T) {
	d, reads := newDisk(t), &gate{reached: make(chan struct{}, 1)}
	d.files.FS = gatedReads{vfs.Default, reads}
	must(t, d.restore())
	for range 200 {
		d.add(1, 1024)
	}
	d.snapshot()
	_, err := d.ReadPart(100, 0)
	must(t, err)

	reads.shut()
	cold, want := make(chan []byte), d.live[1][0]
	go func() {
		data, _ := d.FetchPart(1, 0)
		cold <- data
	}()
	<-reads.reached
	// This is many times what the cache holds, so it ends only if writes to Pebble go on.
	for range 500 {
		d.add(1, 1024)
	}
	d.drop(2)
	if _, found := d.PartInMemory(1, 0); found {
		t.Error("a part is in memory before the disk has answered")
	}
	if data, err := d.ReadPart(d.lastBlob, 0); err != nil || !bytes.Equal(data, d.live[d.lastBlob][0]) {
		t.Errorf("a new body was read as %.20q, %v", data, err)
	}
	reads.open()
	if data := <-cold; !bytes.Equal(data, want) {
		t.Errorf("the cold body was read as %.20q", data)
	}
	if data, _ := d.PartInMemory(1, 0); !bytes.Equal(data, want) {
		t.Errorf("the fetched body is in memory as %.20q", data)
	}
}

func TestTheLogIsAppliedWhilePebbleStallsAWrite(t *testing.T) {
	d, writes := newDisk(t), &gate{reached: make(chan struct{}, 1)}
	d.database = gatedWrites{d.database, writes}
	writes.shut()
	for d.cachedBytes < d.options.CacheBytes*3/4 {
		d.add(1, 1024)
	}
	<-writes.reached
	// The first body is on its way into Pebble, and must be deleted there too.
	d.drop(1)
	for range 1000 {
		d.drop(d.add(1, 1024))
	}
	capture := d.capture()
	d.expect(d.live, d.lastBlob)
	writes.open()
	must(t, capture.Wait())
	must(t, d.restore())
	d.expect(d.live, d.lastBlob)
}

func TestAPinnedBodyOutlivesItsMessageAndIsInNoSnapshot(t *testing.T) {
	d := newDisk(t)
	cold := d.add(3, 1024)
	for range 100 {
		d.add(1, 1024)
	}
	hot := d.add(2, 1024)
	withPinned := maps.Clone(d.live)
	for _, blob := range []model.BlobID{cold, hot, hot} {
		d.Pin(blob)
	}
	d.drop(cold)
	d.drop(hot)
	d.Unpin(hot)
	d.snapshot()
	d.expect(withPinned, d.lastBlob)

	peer := newDisk(t)
	must(t, peer.Replace(d.saved))
	peer.expect(d.live, d.lastBlob)

	d.Unpin(hot)
	d.Unpin(cold)
	must(t, d.Free(nil))
	d.expect(d.live, d.lastBlob)
	if len(d.pins) > 0 {
		t.Errorf("pins are left: %v", d.pins)
	}
}

func TestFetchedPartsAreBounded(t *testing.T) {
	d := newDisk(t)
	d.fetched.limit = 16 << 10
	for range 200 {
		d.add(1, 1024)
	}
	for blob := range d.live {
		_, err := d.FetchPart(blob, 0)
		must(t, err)
	}
	if kept := len(d.fetched.parts); kept == 0 || kept > 16 {
		t.Errorf("%d parts of 1 KiB are kept", kept)
	}
}

func TestCompactionFreesAFileOfWhichOneBodyIsLeft(t *testing.T) {
	d := newDisk(t)
	for range 3 * leastSpanParts {
		d.add(1, 1024)
	}
	d.snapshot()
	must(t, d.Compact(t.Context()))
	for blob := range d.lastBlob + 1 {
		if blob != leastSpanParts+100 {
			d.drop(blob)
		}
	}
	d.Tidy()
	d.snapshot()
	sparse, err := d.HasAtMost(t.Context(), 2048)
	must(t, err)
	empty, err := d.HasAtMost(t.Context(), 1000)
	must(t, err)
	before := d.FileBytes()
	must(t, d.Compact(t.Context()))
	if after := d.FileBytes(); !sparse || empty || before < 2<<20 || after > 16<<10 {
		t.Errorf("%d bytes, then %d; at most 2048 live: %v; at most 1000: %v", before, after, sparse, empty)
	}
	d.expect(d.live, d.lastBlob)
}
