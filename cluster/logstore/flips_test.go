package logstore

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"

	"raftbus/snapshots/durable"
)

func isDamage(err error) bool {
	_, damaged := errors.AsType[*durable.DamageError](err)
	return damaged
}

// walSample is a closed log of one sealed segment and one open one, cut to the bytes in use.
type walSample struct {
	t            *testing.T
	folder       string
	log          []*raft.Log
	sealed, tail string
	// lastBatch is the offset at which the tail's last append begins, with its two entries.
	lastBatch int
}

func newWALSample(t *testing.T) walSample {
	s := walSample{t: t, folder: filepath.Join(t.TempDir(), "log")}
	store, err := open(s.folder, WAL, true)
	must(t, err)
	must(t, errors.Join(store.SetUint64(termKey, 2), store.StoreLogs(entries(1, 4, 1, 5)), store.DeleteRange(4, 4)))
	s.log = slices.Concat(entries(1, 3, 1, 5), entries(4, 5, 2, 3), entries(9, 2, 2, 0))
	s.log[8].Data = bytes.Repeat([]byte("long "), 250)
	for _, batch := range [][]*raft.Log{s.log[3:5], s.log[5:6], s.log[6:8]} {
		must(t, store.StoreLogs(batch))
	}
	segments, err := filepath.Glob(filepath.Join(s.folder, "*.wal"))
	must(t, err)
	s.sealed, s.tail = segments[0], segments[1]
	s.lastBatch, _ = frames(s.read(s.tail)).soundPart()
	must(t, errors.Join(store.StoreLogs(s.log[8:]), store.Close()))
	cutSegments(t, s.folder)
	return s
}

// cutSegments makes a closed log quick to read and copy, as if its segments had been made just large enough.
func cutSegments(t *testing.T, folder string) {
	var meta metadb.BoltMetaDB
	state, err := meta.Load(folder)
	must(t, err)
	for i, info := range state.Segments {
		path := filepath.Join(folder, segment.FileName(info))
		content, err := os.ReadFile(path)
		end, _ := frames(content).soundPart()
		state.Segments[i].SizeLimit = uint32(end + 512)
		must(t, errors.Join(err, os.Truncate(path, int64(end+512))))
	}
	must(t, errors.Join(meta.CommitState(state), meta.Close()))
}

func (s walSample) read(path string) []byte {
	content, err := os.ReadFile(path)
	must(s.t, err)
	return content
}

// overwrite does not empty the file first, as os.WriteFile does, which makes ext4 write it to the disk each time.
func (s walSample) overwrite(path string, content []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	must(s.t, err)
	_, err = file.Write(content)
	must(s.t, errors.Join(err, file.Truncate(int64(len(content))), file.Close()))
}

func (s walSample) forgetKnownEnd() {
	must(s.t, os.RemoveAll(filepath.Join(s.folder, knownEndName)))
}

// openChanged opens the log as a node would, with other content in one file.
func (s walSample) openChanged(path string, content []byte) (*Store, error) {
	s.overwrite(path, content)
	store, err := open(s.folder, WAL, false)
	if err != nil {
		return nil, err
	}
	if err := store.Align(0, 0); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

func flipped(content []byte, bit int) []byte {
	changed := bytes.Clone(content)
	changed[bit/8] ^= 1 << (bit % 8)
	return changed
}

func TestEveryFlippedBitOfTheLastSegmentIsDamage(t *testing.T) {
	t.Parallel()
	for _, stop := range []string{"clean stop", "crash"} {
		t.Run(stop, func(t *testing.T) {
			s := newWALSample(t)
			if stop == "crash" {
				s.forgetKnownEnd()
			}
			sound := s.read(s.tail)
			end, _ := frames(sound).soundPart()
			for bit := range 8 * end {
				// Within the long entry, one bit of each byte will do.
				if inLongEntry := bit/8 > s.lastBatch+32 && bit/8 < s.lastBatch+1200; inLongEntry && bit%8 != bit/8%8 {
					continue
				}
				changed := flipped(sound, bit)
				if reach, _ := frames(changed).soundPart(); reach == end {
					if at := bit / 8; at%frameHeaderBytes > 3 || sound[at-at%frameHeaderBytes] != 3 {
						t.Fatalf("bit %d is not in the unused bytes of a commit frame, yet no checksum covers it", bit)
					}
					continue
				}
				s.overwrite(s.tail, changed)
				if inspectWAL(s.folder, true) == nil {
					t.Fatalf("bit %d of byte %d went unnoticed", bit%8, bit/8)
				}
			}
			if _, err := s.openChanged(s.tail, flipped(sound, 8*segmentHeaderBytes)); !isDamage(err) {
				t.Fatalf("opening gave %v", err)
			}
			if !bytes.Equal(s.read(s.tail), flipped(sound, 8*segmentHeaderBytes)) {
				t.Fatal("the damaged segment was changed")
			}
		})
	}
}

func TestFlippedBitsElsewhereAreDamageOrHarmless(t *testing.T) {
	t.Parallel()
	s, random := newWALSample(t), rand.New(rand.NewPCG(5, 6))
	store, err := open(s.folder, WAL, false)
	must(t, err)
	must(t, errors.Join(finalize(store), store.Close()))
	page := os.Getpagesize()
	for _, path := range []string{s.sealed, filepath.Join(s.folder, metadb.FileName), filepath.Join(s.folder, votesName)} {
		sound, reported := s.read(path), 0
		for range 300 {
			// Most of a bolt file is unused, and the rest is at the start of each page.
			at := random.IntN(len(sound))
			for path != s.sealed && sound[at] == 0 && at%page > 80 {
				at = random.IntN(len(sound))
			}
			s.forgetKnownEnd()
			store, err := s.openChanged(path, flipped(sound, 8*at+random.IntN(8)))
			if isDamage(err) {
				reported++
				continue
			} else if err != nil {
				t.Fatalf("byte %d of %s: %v", at, path, err)
			}
			expect(t, store, s.log)
			if term, err := store.Term(); term != 4 {
				t.Fatalf("byte %d of %s: the term is %d: %v", at, path, term, err)
			}
			must(t, store.Close())
		}
		if reported == 0 {
			t.Errorf("no flip in %s was reported", path)
		}
		must(t, os.WriteFile(path, sound, 0o600))
	}
}

func TestTornAppendIsDamageOnlyAfterACleanStop(t *testing.T) {
	s := newWALSample(t)
	sound := s.read(s.tail)
	record := s.read(filepath.Join(s.folder, knownEndName))
	first, count := s.lastBatch/sectorBytes, (len(bytes.TrimRight(sound, "\x00"))-1)/sectorBytes-s.lastBatch/sectorBytes+1
	for lost := 1; lost < 1<<count; lost++ {
		torn := bytes.Clone(sound)
		for sector := range count {
			if start := (first + sector) * sectorBytes; lost>>sector&1 == 1 {
				clear(torn[max(start, s.lastBatch):min(start+sectorBytes, len(torn))])
			}
		}
		must(t, os.WriteFile(filepath.Join(s.folder, knownEndName), record, 0o600))
		if _, err := s.openChanged(s.tail, torn); !isDamage(err) {
			t.Fatalf("after a clean stop, the loss of sectors %b gave %v", lost, err)
		}
		s.forgetKnownEnd()
		store, err := s.openChanged(s.tail, torn)
		must(t, err)
		expect(t, store, s.log[:8])
		must(t, store.Close())
		if slices.Max(s.read(s.tail)[s.lastBatch:]) != 0 {
			t.Fatal("the torn append was left in the segment")
		}
	}
}

func TestManyFlippedBitsInTheLastAppendAreDamage(t *testing.T) {
	s, random := newWALSample(t), rand.New(rand.NewPCG(7, 8))
	s.forgetKnownEnd()
	sound := s.read(s.tail)
	long := bytes.Index(sound, s.log[8].Data)
	for flips := 2; flips < 50; flips++ {
		changed := sound
		for _, bit := range random.Perm(8 * len(s.log[8].Data))[:flips] {
			changed = flipped(changed, 8*long+bit)
		}
		if _, err := s.openChanged(s.tail, changed); !isDamage(err) {
			t.Fatalf("%d flipped bits gave %v", flips, err)
		}
	}
}

func TestRestOfAnOlderTornAppendIsNoDamage(t *testing.T) {
	s := newWALSample(t)
	s.forgetKnownEnd()
	content := s.read(s.tail)
	end, _ := frames(content).soundPart()
	// The append's second entry and its commit frame, without the first entry.
	rest := content[frames(content).batchAt(s.lastBatch).headers[1]:end]
	store, err := s.openChanged(s.tail, slices.Concat(content[:s.lastBatch], rest, make([]byte, len(content))))
	must(t, err)
	expect(t, store, s.log[:8])
	must(t, store.Close())
}

func TestBlankedBatchBeforeASoundOneIsDamage(t *testing.T) {
	s := newWALSample(t)
	s.forgetKnownEnd()
	content := s.read(s.tail)
	clear(content[frames(content).batchAt(0).end:][:40])
	if _, err := s.openChanged(s.tail, content); !isDamage(err) {
		t.Fatalf("got %v", err)
	}
	visited := 0
	options := Options{Kind: WAL, Logger: hclog.NewNullLogger()}
	err := Salvage(s.folder, filepath.Join(t.TempDir(), "copy"), options, raft.SnapshotMeta{}, func(*raft.Log) error {
		visited++
		return nil
	})
	if visited != 5 || !isDamage(err) {
		t.Fatalf("salvaged %d entries of the 5 before the damage, and reported %v", visited, err)
	}
}

// The earlier release neither reads nor removes the record, and may shorten the log after a rollback.
func TestOutdatedRecordOfACleanStopIsNoDamage(t *testing.T) {
	s := newWALSample(t)
	path := filepath.Join(s.folder, knownEndName)
	record := s.read(path)
	store, err := open(s.folder, WAL, false)
	must(t, err)
	must(t, errors.Join(store.DeleteRange(6, 10), store.Close()))
	store, err = s.openChanged(path, record)
	must(t, err)
	expect(t, store, s.log[:5])
	must(t, store.Close())
}
