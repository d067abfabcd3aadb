package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Binary returns the path of the raftbus program, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	Must(t, err)
	return path
}

// Variant is Binary built with more flags of `go build`, and kept under a name of its own.
func Variant(t testing.TB, name string, flags ...string) string {
	t.Helper()
	path, err := build(name, flags)
	Must(t, err)
	return path
}

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	Must(t, err)
	return dir
}

var root = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(gomod))), nil
})

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("RAFTBUS_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return build("raftbus", nil)
})

func build(name string, flags []string) (string, error) {
	source, err := root()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(source); err != nil {
		return "", err
	}
	return buildFrom(source, name, flags)
}

func cacheFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "raftbus-tests")
	return dir, os.MkdirAll(dir, 0o700)
}

// buildFrom builds into one folder per checkout, under a lock. Of several test packages that run
// at once the first links the program, and the others find it up to date.
func buildFrom(source, name string, flags []string) (string, error) {
	cache, err := cacheFolder()
	if err != nil {
		return "", err
	}
	race := os.Getenv("RAFTBUS_TEST_RACE") == "1"
	checkout := sha256.Sum256(fmt.Append(nil, source, race))
	dir := filepath.Join(cache, fmt.Sprintf("%x", checkout[:8]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-w", "-o", path)
	build.Args = append(append(build.Args, flags...), "./cmd/raftbus")
	build.Dir = source
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building raftbus: %w\n%s", err, output)
	}
	return path, nil
}

// dependOnSources lists the program's folders. `go test` notes what a test opens, so it will
// not reuse a cached result after the program has changed.
func dependOnSources(source string) error {
	for _, dir := range []string{"cmd", "transport", "broker", "cluster", "snapshots", "fsm"} {
		err := filepath.WalkDir(filepath.Join(source, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	_, err := os.Stat(filepath.Join(source, "go.mod"))
	return err
}
