package disk

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"raftbus/test/faults/intercept"
)

const rootVariable = "DISK_TEST_ROOT"

func TestMain(m *testing.M) {
	if root := os.Getenv(rootVariable); root == "" {
		os.Exit(m.Run())
	} else if err := errors.Join(os.Chdir(root), useDisk()); errors.Is(err, syscall.ENOSPC) {
		os.Exit(int(syscall.ENOSPC))
	} else if err != nil {
		panic(err)
	}
}

// useDisk is the child process.
func useDisk() (err error) {
	do := func(_ int, problem error) { err = errors.Join(err, problem) }
	create := func(name string, synced bool) *os.File {
		file, problem := os.Create(name)
		do(0, problem)
		if do(file.WriteString("old")); synced {
			do(0, file.Sync())
		}
		return file
	}
	overwritten, appended := create("overwritten", true), create("appended", true)
	create("unsynced", false)
	create("renamed", true)
	create("removed", true)
	folder, _ := os.Open(".")
	do(0, folder.Sync())
	do(overwritten.WriteAt([]byte("new and longer"), 0))
	do(appended.WriteString(" and new"))
	create("nameless", true)
	return errors.Join(err, os.Rename("renamed", "moved"), os.Remove("removed"))
}

func runChild(t *testing.T, rule Rule) (*Disk, *os.ProcessState) {
	d, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	d.SetRule(rule)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), rootVariable+"="+d.Root)
	child, err := intercept.Start(cmd, Calls(), d.Handle)
	if err != nil {
		t.Fatal(err)
	}
	<-child.Done
	return d, child.State
}

func expectFiles(t *testing.T, d *Disk, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	names, _ := fs.Glob(os.DirFS(d.Root), "*")
	for _, name := range names {
		content, _ := os.ReadFile(filepath.Join(d.Root, name))
		got[name] = string(content)
	}
	if !maps.Equal(got, want) {
		t.Fatalf("the disk holds %q, want %q", got, want)
	}
}

func TestPowerCutDropsWhatWasNotSynced(t *testing.T) {
	d, _ := runChild(t, nil)
	expectFiles(t, d, map[string]string{"overwritten": "new and longer", "appended": "old and new", "unsynced": "old", "moved": "old", "nameless": "old"})
	if err := d.PowerCut(nil); err != nil {
		t.Fatal(err)
	}
	expectFiles(t, d, map[string]string{"overwritten": "old", "appended": "old", "unsynced": "", "renamed": "old", "removed": "old"})
}

func TestRuleFailsAndCrashes(t *testing.T) {
	on := func(chosen Operation, verdict Verdict) Rule {
		return func(operation Operation) Verdict {
			if operation == chosen {
				return verdict
			}
			return Verdict{}
		}
	}
	if _, state := runChild(t, on(Operation{Write, "overwritten"}, Verdict{Errno: syscall.ENOSPC})); state.ExitCode() != int(syscall.ENOSPC) {
		t.Errorf("with a full disk the child ended with %s", state)
	}
	d, _ := runChild(t, on(Operation{Create, "unsynced"}, Verdict{Crash: true}))
	expectFiles(t, d, map[string]string{"overwritten": "old", "appended": "old"})
}
