package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"raftbus/snapshots/durable"
)

const (
	// NamespacesName is the folder that has a data folder for each namespace other than default.
	NamespacesName = "namespaces"
	// erasingSuffix marks a folder that is no longer a copy, and has yet to be removed.
	erasingSuffix = ".erasing"
)

// Copy names a node's data folder for one namespace other than default.
type Copy struct{ Name, ID string }

// Path is where the copy is within a node's data folder.
func (c Copy) Path(dataDir string) string {
	return filepath.Join(dataDir, NamespacesName, c.Name+"-"+c.ID)
}

// copyPattern is a name, and an id as NewID makes it.
var copyPattern = regexp.MustCompile(`^([a-z0-9-]+)-([a-z2-7]{16})$`)

// Copies lists those in a node's data folder. One that an operator has copied or put aside, as NAME-ID-old, is not among them.
func Copies(dataDir string) (copies []Copy, err error) {
	entries, err := os.ReadDir(filepath.Join(dataDir, NamespacesName))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if parts := copyPattern.FindStringSubmatch(entry.Name()); parts != nil {
			copies = append(copies, Copy{Name: parts[1], ID: parts[2]})
		}
	}
	return copies, err
}

// KeepSetAside moves what the copy has set aside out of its folder, since it may hold messages that no other node has.
func (c Copy) KeepSetAside(dataDir string) error {
	path := c.Path(dataDir)
	kept := path + "." + SetAsideName + "." + time.Now().UTC().Format(setAsideLayout)
	if err := os.Rename(filepath.Join(path, SetAsideName), kept); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Erase deletes a copy that is closed. A crash leaves either all of it, or a folder for FinishErasing.
func (c Copy) Erase(dataDir string) error {
	path := c.Path(dataDir)
	erasing := path + "." + NewID() + erasingSuffix
	if err := os.Rename(path, erasing); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := durable.SyncFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return os.RemoveAll(erasing)
}

// FinishErasing removes what an interrupted Erase has left.
func FinishErasing(dataDir string) (err error) {
	parent := filepath.Join(dataDir, NamespacesName)
	entries, _ := os.ReadDir(parent) // Copies reports a folder that cannot be read.
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), erasingSuffix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, entry.Name())))
		}
	}
	return err
}

// MakeNamespaces makes the parent of the copies, so that it outlasts a crash.
func MakeNamespaces(dataDir string) error {
	if err := os.MkdirAll(filepath.Join(dataDir, NamespacesName), 0o700); err != nil {
		return err
	}
	return durable.SyncFolder(dataDir)
}
