package bodies

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"raftbus/fsm"
	"raftbus/fsm/model"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// disk is a store, its latest checkpoint, and what it should contain.
type disk struct {
	*Store
	t        *testing.T
	saved    Saved
	live     map[model.BlobID][][]byte
	lastBlob model.BlobID
}

func newDisk(t *testing.T) *disk {
	options := Options{Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) { t.Error(err) }, CacheBytes: 32 << 10}
	d := &disk{Store: New(filepath.Join(t.TempDir(), "bodies"), options), t: t, live: map[model.BlobID][][]byte{}}
	t.Cleanup(func() { must(t, d.Close()) })
	must(t, d.restore())
	return d
}

func (d *disk) restore() error { return d.Replace(d.saved) }

// savedCheckpoint stands in for a snapshot.
type savedCheckpoint struct {
	*Checkpoint
	folder string
}

func (s savedCheckpoint) PlaceFiles(folder string) error {
	return os.CopyFS(folder, os.DirFS(s.folder))
}

func (s savedCheckpoint) ReadRecent(consume func(io.Reader) error) error {
	var recent bytes.Buffer
	return errors.Join(s.WriteRecent(&recent), consume(&recent))
}

func (d *disk) capture() *Checkpoint {
	folder := filepath.Join(d.t.TempDir(), "checkpoint")
	checkpoint, err := d.Checkpoint(folder)
	must(d.t, err)
	d.saved = savedCheckpoint{checkpoint, folder}
	return checkpoint
}

func (d *disk) snapshot() { must(d.t, d.capture().Wait()) }

func (d *disk) add(parts, size int) model.BlobID {
	d.lastBlob++
	for part := range uint32(parts) {
		data := bytes.Repeat(fmt.Appendf(nil, "%4d/%3d", d.lastBlob, part), size/8)
		d.live[d.lastBlob] = append(d.live[d.lastBlob], data)
		d.Put([]fsm.StoredPart{{Blob: d.lastBlob, Part: part, Data: data}}, size)
		must(d.t, d.Free(nil))
	}
	return d.lastBlob
}

func (d *disk) drop(blob model.BlobID) {
	if parts, live := d.live[blob]; live {
		must(d.t, d.Free([]fsm.FreedBlob{{Blob: blob, Parts: len(parts)}}))
		delete(d.live, blob)
	}
}

// expect checks that the live parts are there, and that every other is gone.
func (d *disk) expect(live map[model.BlobID][][]byte, lastBlob model.BlobID) {
	d.t.Helper()
	for blob := range lastBlob + 1 {
		for part := range 3 {
			got, err := d.ReadPart(blob, uint32(part))
			if part >= len(live[blob]) && !errors.Is(err, ErrNoBlob) {
				d.t.Fatalf("blob %d part %d should be gone: %v", blob, part, err)
			} else if part < len(live[blob]) && (err != nil || !bytes.Equal(got, live[blob][part])) {
				d.t.Fatalf("blob %d part %d is wrong: %v", blob, part, err)
			}
		}
	}
}

func TestShortLivedBodiesNeverReachPebble(t *testing.T) {
	d := newDisk(t)
	pinned := d.add(1, 1024)
	for range 1000 {
		d.drop(d.add(1, 1024))
	}
	d.snapshot()
	if d.DiskBytes() != 0 || d.arrivals.Len() != 1 {
		t.Fatalf("%d bytes on disk, %d arrivals", d.DiskBytes(), d.arrivals.Len())
	}
	d.expect(d.live, pinned+1)
}

func TestCacheIsBoundedAndCompactionFreesTheDisk(t *testing.T) {
	d := newDisk(t)
	for range 1000 {
		if d.add(1, 1024); d.cachedBytes > d.options.CacheBytes {
			t.Fatalf("the cache holds %d bytes", d.cachedBytes)
		}
	}
	d.snapshot()
	full := d.DiskBytes()
	for blob := model.BlobID(2); blob <= d.lastBlob; blob++ {
		d.drop(blob)
	}
	d.snapshot()
	must(t, d.Compact(t.Context()))
	if left := d.DiskBytes(); full < 900<<10 || left > 16<<10 {
		t.Fatalf("%d bytes, then %d", full, left)
	}
	d.expect(d.live, d.lastBlob)
}

func TestABacklogThatDrainsInOrderLeavesTheDiskWithoutACompaction(t *testing.T) {
	const blobs, kept = 4 * leastSpanParts, leastSpanParts / 2
	d := newDisk(t)
	for range blobs {
		d.add(1+int(d.lastBlob%2), 256)
	}
	d.snapshot()
	full := d.DiskBytes()
	// One old body stays, and the latest ones to go are ragged.
	for blob := model.BlobID(1); blob <= blobs-kept; blob++ {
		if blob != 2*leastSpanParts && (blob < blobs-2*kept || blob%2 == 0) {
			d.drop(blob)
		}
	}
	d.expect(d.live, d.lastBlob)
	capture := d.capture()
	d.expect(d.live, d.lastBlob)
	must(t, capture.Wait())
	if left := d.DiskBytes(); len(capture.deleted) == 0 || left > full/3 {
		t.Fatalf("%d bytes, then %d, with %d deletes waiting", full, left, len(capture.deleted))
	}
	d.expect(d.live, d.lastBlob)
	must(t, d.restore())
	d.expect(d.live, d.lastBlob)
}

func TestDeletesDoNotGatherWithoutBound(t *testing.T) {
	d := newDisk(t)
	for range maxWaitingDeletes + 1000 {
		d.add(1, 8)
	}
	for blob := range d.lastBlob {
		d.drop(blob)
	}
	if len(d.freed) >= maxWaitingDeletes {
		t.Fatalf("%d deletes wait", len(d.freed))
	}
	d.snapshot()
	must(t, d.restore())
	d.expect(d.live, d.lastBlob)
}

func TestAFreedBodyIsGoneForAReaderThatStoodBeforeIt(t *testing.T) {
	d := newDisk(t)
	for range 2 * leastSpanParts {
		d.add(1, 1024)
	}
	// The first run is cut out as a span, and the second deleted singly.
	for _, run := range [][2]model.BlobID{{1, leastSpanParts}, {leastSpanParts + 10, leastSpanParts + 20}} {
		_, err := d.ReadPart(run[0], 0)
		must(t, err)
		for blob := run[0]; blob <= run[1]; blob++ {
			d.drop(blob)
		}
		d.snapshot()
		d.snapshot()
		if _, err := d.ReadPart(run[1], 0); !errors.Is(err, ErrNoBlob) {
			t.Fatalf("reading the freed blob %d gave %v", run[1], err)
		}
	}
}
