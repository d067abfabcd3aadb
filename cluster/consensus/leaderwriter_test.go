package consensus

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"
)

// slowLog finishes an append only when it is given the result.
type slowLog struct {
	*raft.InmemStore
	results chan error
}

func (l slowLog) StoreLogs(entries []*raft.Log) error {
	if err := <-l.results; err != nil {
		return err
	}
	return l.InmemStore.StoreLogs(entries)
}

type writerTest struct {
	*testing.T
	*leaderWriter
	disk    slowLog
	leads   bool
	failure error
}

func withWriter(t *testing.T, test func(*writerTest)) {
	synctest.Test(t, func(t *testing.T) {
		w := &writerTest{T: t, disk: slowLog{raft.NewInmemStore(), make(chan error)}, leads: true}
		w.leaderWriter = newLeaderWriter(w.disk, func() bool { return w.leads }, func(err error) { w.failure = err })
		defer close(w.disk.results)
		test(w)
	})
}

func (w *writerTest) store(index uint64, size int) {
	if err := w.StoreLog(&raft.Log{Index: index, Data: make([]byte, size)}); err != nil {
		w.Fatal(err)
	}
}

// start runs a call, and gives a way to ask whether it has returned.
func (w *writerTest) start(call func() error) (returned func() bool) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return func() bool {
		synctest.Wait()
		return len(result) > 0
	}
}

func TestALeadersEntriesAreReadableAtOnceAndCountOnceSynced(t *testing.T) {
	withWriter(t, func(w *writerTest) {
		for index := range uint64(3) {
			w.store(index+1, 10)
		}
		first := w.start(func() error { return w.awaitSynced(context.Background(), 1) })
		third := w.start(func() error { return w.awaitSynced(context.Background(), 3) })
		// The second and third entry share a write.
		for writes, wantSynced := range []uint64{0, 1, 3} {
			if writes > 0 {
				w.disk.results <- nil
			}
			if first() != (wantSynced >= 1) || third() != (wantSynced >= 3) {
				w.Fatalf("after %d writes the waits have ended: %t and %t", writes, first(), third())
			}
			synced, _ := w.disk.LastIndex()
			from, _ := w.FirstIndex()
			to, _ := w.LastIndex()
			if synced != wantSynced || from != 1 || to != 3 {
				w.Fatalf("after %d writes the log runs from %d to %d, and is synced to %d", writes, from, to, synced)
			}
			for index := range uint64(5) {
				var entry raft.Log
				if err := w.GetLog(index, &entry); (err == nil && entry.Index == index) != (index >= 1 && index <= 3) {
					w.Fatalf("entry %d reads as %d: %v", index, entry.Index, err)
				}
			}
		}
	})
}

func TestEveryOtherWriteWaitsForTheLeadersEntries(t *testing.T) {
	next := func(w *writerTest) error { return w.StoreLog(&raft.Log{Index: 2}) }
	for name, other := range map[string]struct {
		firstBytes, appends int
		write               func(*writerTest) error
	}{
		"a term":       {0, 1, func(w *writerTest) error { return w.SetUint64([]byte("term"), 2) }},
		"a vote":       {0, 1, func(w *writerTest) error { return w.Set([]byte("vote"), nil) }},
		"a truncation": {0, 1, func(w *writerTest) error { return w.DeleteRange(1, 1) }},
		"a membership": {0, 2, func(w *writerTest) error { return w.StoreLog(&raft.Log{Index: 2, Type: raft.LogConfiguration}) }},
		"too much":     {maxUnsyncedBytes, 2, next},
		"the append of a follower or the only voter": {0, 2, func(w *writerTest) error {
			w.leads = false
			return next(w)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withWriter(t, func(w *writerTest) {
				w.store(1, other.firstBytes)
				returned := w.start(func() error { return other.write(w) })
				for range other.appends {
					if returned() {
						w.Fatal("it returned before the sync")
					}
					w.disk.results <- nil
				}
				if !returned() {
					w.Fatal("it still waits")
				}
			})
		})
	}
}

func TestNothingCountsOrIsWrittenAfterAFailedSync(t *testing.T) {
	withWriter(t, func(w *writerTest) {
		w.store(1, 10)
		w.store(2, 10)
		broken := errors.New("the disk is broken")
		w.disk.results <- broken
		for i, err := range []error{
			w.awaitSynced(context.Background(), 1), w.awaitSynced(context.Background(), 0),
			w.StoreLog(&raft.Log{Index: 3}), w.SetUint64([]byte("term"), 2), w.failure,
		} {
			if !errors.Is(err, broken) {
				w.Errorf("call %d gave %v", i, err)
			}
		}
	})
}
