package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/snapshots/durable"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(folder, kind string, create bool) (*Store, error) {
	return Open(folder, Options{Kind: kind, Owner: "me", Create: create, Logger: hclog.NewNullLogger(), Synced: func(time.Duration) {}})
}

func eachKind(t *testing.T, test func(t *testing.T, store *Store, reopen func() (*Store, error))) {
	for _, kind := range []string{Bolt, WAL} {
		t.Run(kind, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "log")
			store, err := open(folder, kind, true)
			must(t, err)
			must(t, store.SetUint64(termKey, 1000))
			t.Cleanup(func() {
				if store != nil {
					_ = store.Close()
				}
			})
			test(t, store, func() (*Store, error) {
				must(t, store.Close())
				store, err = open(folder, kind, false)
				return store, err
			})
		})
	}
}

func entries(first, count, term uint64, size int) (made []*raft.Log) {
	for index := first; index < first+count; index++ {
		made = append(made, &raft.Log{Index: index, Term: term, Data: append(fmt.Appendf(nil, "entry %d of term %d", index, term), make([]byte, size)...)})
	}
	return made
}

func expect(t *testing.T, store *Store, want []*raft.Log) {
	t.Helper()
	first, last := store.Bounds()
	size := int64(0)
	for _, entry := range want {
		var got raft.Log
		must(t, store.GetLog(entry.Index, &got))
		if size += int64(len(entry.Data)) + entryOverhead; got.Term != entry.Term || !bytes.Equal(got.Data, entry.Data) {
			t.Fatalf("entry %d differs", entry.Index)
		}
	}
	if store.BytesAfter(0) != size || !errors.Is(store.GetLog(last+1, new(raft.Log)), raft.ErrLogNotFound) ||
		(len(want) == 0 && last != 0) || (len(want) > 0 && (first != want[0].Index || last != want[len(want)-1].Index)) {
		t.Fatalf("the log runs from %d to %d in %d bytes; want %d entries in %d", first, last, store.BytesAfter(0), len(want), size)
	}
}

func TestAgainstAModel(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, reopen func() (*Store, error)) {
		random := rand.New(rand.NewPCG(1, 2))
		var model []*raft.Log
		next := uint64(1)
		for term := range uint64(200) {
			cut := random.IntN(len(model) + 1)
			switch step := random.IntN(8); {
			case step < 4 || cut == len(model):
				added := entries(next, 1+random.Uint64N(5), term, random.IntN(5000))
				must(t, store.StoreLogs(added))
				model, next = append(model, added...), next+uint64(len(added))
			case step == 4:
				must(t, store.DeleteRange(model[cut].Index, next))
				model, next = model[:cut], model[cut].Index
			case step == 5:
				_, err := store.TrimStep(model[cut].Index)
				must(t, err)
				model = model[cut:]
			case step == 6:
				next += 10
				must(t, store.Align(next-1, term))
				model = nil
			default:
				var err error
				store, err = reopen()
				must(t, err)
			}
			expect(t, store, model)
		}
	})
}

func TestAlign(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, _ func() (*Store, error)) {
		log := entries(1, 10, 1, 0)
		must(t, errors.Join(store.StoreLogs(log), store.Align(5, 1)))
		expect(t, store, log)
		must(t, store.Align(5, 2))
		expect(t, store, nil)
		must(t, store.StoreLogs(entries(6, 5, 2, 0)))
		if _, damaged := errors.AsType[*durable.DamageError](store.Align(4, 1)); !damaged {
			t.Fatal("a gap after the snapshot went unnoticed")
		}
		if store.StoreLogs(entries(12, 1, 1, 0)) == nil || store.DeleteRange(7, 8) == nil {
			t.Fatal("the log was given a gap")
		}
	})
}

func TestTrimsInSteps(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, _ func() (*Store, error)) {
		log := entries(1, stepEntries+100, 1, 0)
		must(t, store.StoreLogs(log))
		keep := store.Reach(stepEntries+50, 10*int64(len(log[stepEntries].Data)+entryOverhead))
		for _, wantMore := range []bool{true, false} {
			if more, err := store.TrimStep(keep); more != wantMore || err != nil {
				t.Fatalf("more: %t, %v", more, err)
			}
		}
		expect(t, store, log[stepEntries+40:])
	})
}

func TestChangedBytesAreDamage(t *testing.T) {
	for _, text := range []string{"entry 3 of", "my candidate"} {
		eachKind(t, func(t *testing.T, store *Store, reopen func() (*Store, error)) {
			must(t, store.Set(candidateKey, []byte("my candidate")))
			for entry := range slices.Values(entries(1, 5, 1, 0)) {
				must(t, store.StoreLog(entry))
			}
			paths, _ := filepath.Glob(filepath.Join(store.path, "*"))
			for _, path := range append(paths, store.path) {
				if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
					must(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(text), bytes.ToUpper([]byte(text))), 0o600))
				}
			}
			_, err := reopen()
			if _, damaged := errors.AsType[*durable.DamageError](err); !damaged {
				t.Fatalf("a change to %q gave %v", text, err)
			}
		})
	}
}

func TestBoltWritesALargeEntryOnce(t *testing.T) {
	store, err := open(filepath.Join(t.TempDir(), "log"), Bolt, true)
	must(t, err)
	defer store.Close()
	const count, size = 20, 100 << 10
	for _, entry := range entries(1, count, 1, size) {
		must(t, store.StoreLog(entry))
	}
	stats := store.backend.(boltLog).Stats()
	if written := stats.TxStats.GetPageAlloc(); written > count*size*5/4 {
		t.Fatalf("%d bytes of entries took %d bytes of pages", count*size, written)
	}
}

// A flipped bit is either harmless, since the byte is unused, or reported.
func TestBoltSurvivesFlippedBits(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "log")
	store, err := open(folder, Bolt, true)
	must(t, err)
	log := entries(1, 60, 1, 100)
	must(t, errors.Join(store.SetUint64(termKey, 1), store.StoreLogs(log), store.Close()))
	sound, err := os.ReadFile(store.path)
	must(t, err)
	random, page, reported := rand.New(rand.NewPCG(3, 4)), os.Getpagesize(), 0
	// bbolt reserves far more of the file than it uses.
	sound = sound[:(len(bytes.TrimRight(sound, "\x00"))/page+2)*page]
	for range 150 {
		at := random.IntN(len(sound))
		if random.IntN(2) == 0 {
			// The structure is at the start of each page.
			at = at/page*page + random.IntN(64)
		}
		flipped := bytes.Clone(sound)
		flipped[at] ^= 1 << random.IntN(8)
		must(t, errors.Join(os.Remove(store.path), os.WriteFile(store.path, flipped, 0o600)))
		reopened, err := open(folder, Bolt, false)
		if _, damaged := errors.AsType[*durable.DamageError](err); damaged {
			reported++
			continue
		}
		must(t, err)
		expect(t, reopened, log)
		must(t, reopened.Close())
	}
	if reported == 0 {
		t.Fatal("no flip was reported")
	}
}
