package logstore

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft-wal/metadb"
)

// openVoter makes a log with a vote for "a" in term 3.
func openVoter(t *testing.T, folder, kind string) *Store {
	store, err := open(folder, kind, true)
	must(t, err)
	must(t, errors.Join(store.SetUint64(termKey, 3), store.SetUint64(voteTermKey, 3), store.Set(candidateKey, []byte("a"))))
	return store
}

// finalize stores the next term in a folder that is finalized.
func finalize(store *Store) error {
	store.mayMoveVotes = func() bool { return true }
	return store.SetUint64(termKey, 4)
}

func expectVote(t *testing.T, store *Store) (term uint64) {
	t.Helper()
	term, termErr := store.Term()
	voted, votedErr := store.LastVoteTerm()
	candidate, err := store.Get(candidateKey)
	if must(t, errors.Join(termErr, votedErr, err)); term < 3 || voted != 3 || string(candidate) != "a" {
		t.Fatalf("in term %d, the vote is for %q in term %d", term, candidate, voted)
	}
	return term
}

func TestVotesMoveOnceTheFolderIsFinalized(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "log")
	store, path := openVoter(t, folder, WAL), filepath.Join(folder, votesName)
	if _, err := os.Stat(path); err == nil {
		t.Fatal("the votes are where the first release would not find them")
	}
	must(t, errors.Join(finalize(store), store.Close()))
	store, err := open(folder, WAL, false)
	must(t, err)
	if term := expectVote(t, store); term != 4 {
		t.Fatalf("the term is %d", term)
	}
	must(t, os.Remove(path))
	if err := store.CheckFiles(); !isDamage(err) {
		t.Fatalf("losing the file while in use gave %v", err)
	}
	must(t, store.Close())
	if _, err := open(folder, WAL, false); !isDamage(err) {
		t.Fatalf("opening without the file gave %v", err)
	}
}

func TestAVoteUnderAChangedKeyIsDamage(t *testing.T) {
	for file, kind := range map[string]string{"raft.db": Bolt, metadb.FileName: WAL, votesName: WAL} {
		folder := filepath.Join(t.TempDir(), "log")
		store, path := openVoter(t, folder, kind), filepath.Join(folder, file)
		if file == votesName {
			must(t, finalize(store))
		}
		// The space that bolt has set aside and never used would only slow the test down.
		must(t, errors.Join(store.Close(), os.Truncate(path, 256<<10)))
		content, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, bytes.ReplaceAll(content, voteTermKey, flipped(voteTermKey, 8*(len(voteTermKey)-1))), 0o600))
		if _, err := open(folder, kind, false); !isDamage(err) {
			t.Errorf("%s gave %v", file, err)
		}
	}
}
