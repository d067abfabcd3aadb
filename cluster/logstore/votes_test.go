package logstore

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/hashicorp/raft"
)

// vote makes the Raft library's calls.
func vote(store *Store, term uint64, candidate string) error {
	return errors.Join(store.SetUint64(voteTermKey, term), store.Set(candidateKey, []byte(candidate)))
}

// votesRead gives the last vote as this release reads it, and as one does that knows only the library's keys.
func votesRead(t *testing.T, store *Store) (term uint64, candidate, earlierCandidate string) {
	t.Helper()
	term, termErr := store.GetUint64(voteTermKey)
	checked, checkedErr := store.Get(candidateKey)
	plain, plainErr := store.value(candidateKey)
	must(t, errors.Join(termErr, checkedErr, plainErr))
	return term, string(checked), string(plain)
}

// failingVotes stands for a process that dies after a number of writes.
type failingVotes struct {
	backend
	left int
}

func (f *failingVotes) Set(key, value []byte) error {
	if f.left == 0 {
		return errors.New("the process died")
	}
	f.left--
	return f.backend.Set(key, value)
}

func TestCrashNeverPairsANewTermWithAnOldCandidate(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, reopen func() (*Store, error)) {
		for writes, finished := 0, false; !finished; writes++ {
			old := uint64(2*writes + 1)
			must(t, vote(store, old, "stale"))
			store.backend = &failingVotes{store.backend, writes}
			finished = vote(store, old+1, "sound") == nil
			var err error
			store, err = reopen()
			must(t, err)
			term, candidate, earlierCandidate := votesRead(t, store)
			if finished != (term == old+1) || finished && (candidate != "sound" || earlierCandidate != "sound") {
				t.Fatalf("after %d writes the vote of term %d is for %q, and for %q after a rollback", writes, term, candidate, earlierCandidate)
			}
			if !finished && (term != old || candidate == "sound") {
				t.Fatalf("after %d writes the vote of term %d has become one for %q in term %d", writes, old, candidate, term)
			}
		}
	})
}

func TestVoteThatTheEarlierReleaseToreIsForNobody(t *testing.T) {
	eachKind(t, func(t *testing.T, store *Store, reopen func() (*Store, error)) {
		must(t, errors.Join(vote(store, 4, "stale"), store.setValue(voteTermKey, binary.AppendUvarint(nil, 5))))
		store, err := reopen()
		must(t, err)
		if term, candidate, _ := votesRead(t, store); term != 5 || candidate != string(unknownCandidate) {
			t.Fatalf("the vote of term %d is for %q", term, candidate)
		}
	})
}

func TestAlignDeletesTheTailOfADeposedLeader(t *testing.T) {
	for name, test := range map[string]struct{ first, term uint64 }{
		"of an earlier term":            {1, 1},
		"of a later term":               {1, 3},
		"that the earlier release kept": {6, 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, store *Store, reopen func() (*Store, error)) {
				must(t, errors.Join(store.StoreLogs(entries(test.first, 10, test.term, 0)), store.Align(5, 2)))
				var remembered raft.Log
				if err := store.GetLog(8, &remembered); err != nil || remembered.Term != 0 {
					t.Fatalf("the library finds an entry of term %d to compare: %v", remembered.Term, err)
				}
				if store.StoreLogs(entries(test.first+10, 1, 4, 0)) == nil {
					t.Fatal("the deleted tail was continued")
				}
				store, err := reopen()
				must(t, err)
				expect(t, store, nil)
			})
		})
	}
}
