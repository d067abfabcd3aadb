package logstore

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"raftbus/test/faults/disk"
	"raftbus/test/faults/intercept"
)

// The test program becomes a child that uses the log in a folder: it shrinks it if asked, and appends one entry.
const folderVariable, shrinkVariable = "LOGSTORE_TEST_FOLDER", "LOGSTORE_TEST_SHRINK"

const crashTerm, crashEntryBytes = 7, 3000

func TestMain(m *testing.M) {
	if folder := os.Getenv(folderVariable); folder == "" {
		os.Exit(m.Run())
	} else if err := useLog(folder, os.Getenv(shrinkVariable) == "true"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// useLog moves the votes of a raft-wal log, and appends to a bolt one.
func useLog(folder string, shrink bool) error {
	store, err := open(folder, KindIn(folder), false)
	if err == nil && KindIn(folder) == WAL {
		return finalize(store)
	}
	if err == nil && shrink {
		_, err = store.Shrink(math.MaxInt64, 0)
	}
	if err != nil {
		return err
	}
	_, last := store.Bounds()
	return store.StoreLogs(entries(last+1, 1, crashTerm, crashEntryBytes))
}

// crashSite is a log of the entries 9 to 12 on a disk that can fail.
type crashSite struct {
	*disk.Disk
	t      *testing.T
	folder string
	// acknowledged is the last entry whose append has returned.
	acknowledged uint64
}

func newCrashSite(t *testing.T, model string) *crashSite {
	d, err := disk.New(t.TempDir())
	must(t, err)
	site := &crashSite{Disk: d, t: t, folder: filepath.Join(d.Root, "log"), acknowledged: 12}
	must(t, errors.Join(os.CopyFS(site.folder, os.DirFS(model)), d.WriteBack()))
	return site
}

func (s *crashSite) run(shrink bool, rule disk.Rule) (finished bool) {
	s.SetRule(rule)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), folderVariable+"="+s.folder, fmt.Sprint(shrinkVariable, "=", shrink))
	child, err := intercept.Start(cmd, disk.Calls(), s.Handle)
	must(s.t, err)
	<-child.Done
	if child.State.Success() {
		s.acknowledged++
	}
	return child.State.Success()
}

func (s *crashSite) expectWhole() {
	s.t.Helper()
	store, err := open(s.folder, Bolt, false)
	must(s.t, err)
	_, last := store.Bounds()
	expect(s.t, store, entries(9, max(last, s.acknowledged)-8, crashTerm, crashEntryBytes))
	if term, err := store.Term(); term != crashTerm || err != nil {
		s.t.Errorf("the term is %d: %v", term, err)
	}
	if files, err := os.ReadDir(s.folder); len(files) != 1 {
		s.t.Errorf("after a start the folder holds %v: %v", files, err)
	}
	must(s.t, errors.Join(store.Close(), s.Close()))
}

func TestShrinkSurvivesAFaultAtEveryStep(t *testing.T) {
	t.Parallel()
	model := filepath.Join(t.TempDir(), "log")
	store, err := open(model, Bolt, true)
	must(t, err)
	must(t, errors.Join(store.SetUint64(termKey, crashTerm), store.StoreLogs(entries(1, 12, crashTerm, crashEntryBytes)), store.DeleteRange(0, 8)))
	// The space that bolt has set aside and never used would only slow the copies down.
	must(t, errors.Join(store.Close(), os.Truncate(store.path, 256<<10)))

	crash, tear := disk.Verdict{Crash: true}, rand.New(rand.NewPCG(1, 2))
	for name, fault := range map[string]struct {
		verdict disk.Verdict
		then    func(*crashSite)
	}{
		"a power cut":            {crash, func(s *crashSite) { must(s.t, s.PowerCut(nil)) }},
		"a power cut that tears": {crash, func(s *crashSite) { must(s.t, s.PowerCut(tear)) }},
		"a full disk":            {disk.Verdict{Errno: syscall.ENOSPC}, func(s *crashSite) { must(s.t, s.PowerCut(nil)) }},
		"a crash, an append and a power cut": {crash, func(s *crashSite) {
			if !s.run(false, nil) {
				s.t.Fatal("the log cannot be used after the crash")
			}
			must(s.t, s.PowerCut(nil))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			renamed := false
			for step, struck := 1, true; struck; step++ {
				site, left := newCrashSite(t, model), step
				finished := site.run(true, func(operation disk.Operation) disk.Verdict {
					if left--; left != 0 {
						return disk.Verdict{}
					}
					t.Logf("step %d: %+v", step, operation)
					renamed = renamed || operation.Kind == disk.Rename
					return fault.verdict
				})
				if struck = left <= 0; !struck && (!finished || !renamed) {
					t.Fatal("without a fault, the log was not shrunk")
				}
				fault.then(site)
				site.expectWhole()
			}
		})
	}
}

func TestMovingTheVotesSurvivesAPowerCutAtEveryStep(t *testing.T) {
	t.Parallel()
	model := filepath.Join(t.TempDir(), "log")
	must(t, openVoter(t, model, WAL).Close())
	cutSegments(t, model)
	tear := rand.New(rand.NewPCG(3, 4))
	for step, finished := 1, false; !finished; step++ {
		site, left := newCrashSite(t, model), step
		finished = site.run(false, func(disk.Operation) disk.Verdict {
			left--
			return disk.Verdict{Crash: left == 0}
		})
		if !finished && left > 0 {
			t.Fatal("without a fault, the votes did not move")
		}
		must(t, site.PowerCut(tear))
		store, err := open(site.folder, WAL, false)
		must(t, err)
		if term := expectVote(t, store); finished && term != 4 {
			t.Fatalf("the term is %d", term)
		}
		must(t, finalize(store))
		expectVote(t, store)
		must(t, errors.Join(store.Close(), site.Close()))
	}
}
