package snapshots

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
	"raftbus/fsm/model"
	"raftbus/snapshots/bodies"
	"raftbus/snapshots/bodies/bodiestest"
	"raftbus/snapshots/durable"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// disk is one node's bodies and snapshots, with a model of what they should hold.
type disk struct {
	*bodies.Store
	*bodiestest.Model
	t       *testing.T
	root    string
	store   *Store
	machine *fsm.Machine
	failure atomic.Pointer[error]
}

func newDisk(t *testing.T) *disk {
	d := &disk{Model: bodiestest.NewModel(t, bodies.ErrNoBlob), t: t, root: t.TempDir()}
	must(t, d.open())
	return d
}

func (d *disk) open() (err error) {
	options := bodies.Options{Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) { d.failure.Store(&err) }, CacheBytes: 32 << 10}
	if d.store, err = OpenStore(filepath.Join(d.root, "snapshots"), options); err != nil {
		return err
	}
	live := bodies.New(filepath.Join(d.root, "bodies"), options)
	d.Store, d.Target = live, live
	d.t.Cleanup(func() { must(d.t, live.Close()) })
	return d.restore()
}

func (d *disk) restore() (err error) {
	snapshot := d.store.Latest()
	if snapshot != nil {
		defer snapshot.Release()
	}
	d.machine, err = Restore(snapshot, d.Store)
	return err
}

func (d *disk) churn(random *rand.Rand, steps int) {
	for range steps {
		d.Add(1+random.IntN(3), random.IntN(4096))
		d.Drop(model.BlobID(random.Uint64N(uint64(d.LastBlob)) + 1))
	}
}

func (d *disk) capture(index uint64) *Capture {
	_, err := d.machine.Apply(index, 1, fsm.SealEntry(1))
	must(d.t, err)
	capture, err := d.store.Capture(d.machine.Snapshot(), d.Store)
	must(d.t, err)
	return capture
}

func (d *disk) sink(index uint64) raft.SnapshotSink {
	sink, err := d.store.Create(1, index, 1, raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "b"}}}, 1, nil)
	must(d.t, err)
	return sink
}

func (d *disk) persist(capture *Capture, index uint64) error {
	defer capture.Release()
	sink := d.sink(index)
	if err := capture.Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), sink.Close(), sink.Cancel())
}

func (d *disk) snapshot(index uint64) { must(d.t, d.persist(d.capture(index), index)) }

func (d *disk) stream() ([]byte, error) {
	meta, reader, err := d.store.Open("")
	must(d.t, err)
	defer reader.Close()
	stream, err := io.ReadAll(reader)
	if err == nil && int64(len(stream)) != meta.Size {
		d.t.Fatalf("the stream has %d bytes, and its metadata says %d", len(stream), meta.Size)
	}
	return stream, err
}

func (d *disk) receive(index uint64, stream io.Reader) error {
	sink := d.sink(index)
	if _, err := io.Copy(sink, stream); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (d *disk) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(d.root, pattern))
	must(d.t, err)
	return paths
}

func flipMiddle(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	must(t, err)
	content[len(content)/2] ^= 1
	must(t, os.WriteFile(path, content, 0o600))
}

func expectDamage(t *testing.T, err error, path string) {
	t.Helper()
	if damage, damaged := errors.AsType[*durable.DamageError](err); !damaged || filepath.Base(damage.Path) != filepath.Base(path) {
		t.Fatalf("want damage to %s, got %v", path, err)
	}
}

func TestSnapshotHoldsExactlyTheBodiesOfItsMoment(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, random := newDisk(t), rand.New(rand.NewPCG(seed, 0))
			for index := uint64(1); index <= 3; index++ {
				d.churn(random, 100)
				capture, lastBlob := d.capture(index), d.LastBlob
				captured := maps.Clone(d.Live)
				d.churn(random, 100)
				d.Check()
				must(t, d.persist(capture, index))
				if index == 2 {
					continue
				}
				must(t, errors.Join(d.Close(), d.open(), d.store.Scrub(t.Context())))
				d.Expect(captured, d.LastBlob)
				d.Live, d.LastBlob = captured, lastBlob
				if d.machine.Index() != index || len(d.glob("snapshots/*")) != 1 {
					t.Fatalf("the machine is at %d, with snapshots %v", d.machine.Index(), d.glob("snapshots/*"))
				}
			}
		})
	}
}

func TestStreamToAPeer(t *testing.T) {
	sender, receiver := newDisk(t), newDisk(t)
	sender.churn(rand.New(rand.NewPCG(1, 0)), 100)
	sender.snapshot(5)
	stream, err := sender.stream()
	must(t, err)
	receiver.Add(3, 64)

	for _, at := range []int{0, 3, 20, len(stream) / 2, len(stream) - 1} {
		changed := bytes.Clone(stream)
		changed[at] ^= 0x10
		for _, bad := range [][]byte{changed, stream[:at], append(bytes.Clone(stream), 0)} {
			if err := receiver.receive(5, bytes.NewReader(bad)); !errors.Is(err, ErrBadStream) || len(receiver.glob("snapshots/*")) > 0 {
				t.Fatalf("a stream spoiled at %d gave %v, and left %v", at, err, receiver.glob("snapshots/*"))
			}
		}
	}
	escaping, err := streamHeader(manifest{Files: []file{{Name: stateName}, {Name: recentName}, {Name: "../escaped"}}})
	must(t, err)
	if err := receiver.receive(5, bytes.NewReader(escaping)); !errors.Is(err, ErrBadStream) {
		t.Fatalf("a file outside the snapshot gave %v", err)
	}

	overtaken := receiver.capture(2)
	must(t, receiver.receive(5, iotest.HalfReader(bytes.NewReader(stream))))
	must(t, receiver.restore())
	if err := receiver.persist(overtaken, 2); !errors.Is(err, ErrSuperseded) {
		t.Fatalf("an older snapshot that finished later gave %v", err)
	}
	receiver.Expect(sender.Live, sender.LastBlob)
	if receiver.machine.Index() != 5 || receiver.store.Index() != 5 {
		t.Fatalf("the receiver is at %d", receiver.machine.Index())
	}
}

func TestReaderKeepsItsSnapshot(t *testing.T) {
	d := newDisk(t)
	d.churn(rand.New(rand.NewPCG(1, 0)), 50)
	d.snapshot(1)
	_, reader, err := d.store.Open("")
	must(t, err)
	d.snapshot(2)
	d.capture(3).Release()
	must(t, newDisk(t).receive(1, reader))
	must(t, reader.Close())
	if left := d.glob("snapshots/*"); len(left) != 1 || d.store.Index() != 2 {
		t.Fatalf("left: %v", left)
	}
	must(t, os.Mkdir(filepath.Join(d.root, "snapshots", "crashed"+durable.UnfinishedSuffix), 0o700))
	must(t, errors.Join(d.Close(), d.open()))
	if left := d.glob("snapshots/*"); len(left) != 1 {
		t.Fatalf("left after a start: %v", left)
	}
}

func TestDamageIsNamedAndNeverSent(t *testing.T) {
	for how, inflict := range map[string]func(*testing.T, string){
		"flipped":   flipMiddle,
		"shortened": func(t *testing.T, path string) { must(t, os.Truncate(path, 10)) },
		"removed":   func(t *testing.T, path string) { must(t, os.Remove(path)) },
	} {
		for _, name := range []string{manifestName, stateName, recentName, "bodies/*.sst", "bodies/MANIFEST-*"} {
			t.Run(how+" "+name, func(t *testing.T) {
				d := newDisk(t)
				d.churn(rand.New(rand.NewPCG(1, 0)), 50)
				d.snapshot(1)
				path := d.glob("snapshots/*/" + name)[0]
				must(t, d.Close())
				inflict(t, path)
				expectDamage(t, d.store.Scrub(t.Context()), path)
				if name != manifestName {
					_, err := d.stream()
					expectDamage(t, err, path)
					expectDamage(t, *d.failure.Load(), path)
				}
				err := d.open()
				for blob := range d.Live {
					// A start does not read the tables through, so there the first read finds it.
					for part := 0; err == nil && bodies.IsTable(path) && part < len(d.Live[blob]); part++ {
						_, err = d.ReadPart(blob, uint32(part))
					}
				}
				expectDamage(t, err, path)
			})
		}
	}
}

func TestSnapshotRefusesADamagedTable(t *testing.T) {
	// Only a node with no peers reads every new table back. The others notice a write by another program.
	for replicated, modifiedLater := range map[bool]time.Duration{false: 0, true: time.Second} {
		d := newDisk(t)
		d.churn(rand.New(rand.NewPCG(1, 0)), 50)
		d.capture(1).Release()
		table := d.glob("bodies/*.sst")[0]
		written, err := os.Stat(table)
		must(t, err)
		flipMiddle(t, table)
		must(t, os.Chtimes(table, time.Time{}, written.ModTime().Add(modifiedLater)))
		capture := d.capture(2)
		capture.Replicated = replicated
		expectDamage(t, d.persist(capture, 2), table)
		if d.store.Index() != 0 {
			t.Fatal("the snapshot was kept")
		}
	}
}

func TestAReplicatedSnapshotHasTheChecksumsOfWhatWasWritten(t *testing.T) {
	d := newDisk(t)
	d.churn(rand.New(rand.NewPCG(1, 0)), 50)
	capture := d.capture(1)
	capture.Replicated = true
	must(t, d.persist(capture, 1))
	table := d.glob("snapshots/*/bodies/*.sst")[0]
	if _, known := capture.checkpoint.DigestAsWritten(table); !known {
		t.Fatal("the table's checksum was not noted")
	}
	must(t, d.store.Scrub(t.Context()))
	flipMiddle(t, table)
	expectDamage(t, d.store.Scrub(t.Context()), table)
}
