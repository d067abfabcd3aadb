package snapshots

import (
	"bufio"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"raftbus/fsm"
	"raftbus/snapshots/bodies"
	"raftbus/snapshots/durable"
)

// Restore replaces the live bodies with a snapshot's, and returns its machine. With a nil snapshot
// both start empty. After an error the body store is unusable.
func Restore(snapshot *Snapshot, live *bodies.Store) (machine *fsm.Machine, err error) {
	var saved bodies.Saved
	if snapshot == nil {
		machine = fsm.New(live)
	} else {
		saved = savedBodies{snapshot}
		err = snapshot.read(stateName, func(r io.Reader) (err error) {
			machine, err = fsm.Restore(r, live)
			return err
		})
	}
	if err == nil {
		err = live.Replace(saved)
	}
	if err != nil {
		return nil, err
	}
	if machine.LiveBytes() > 0 {
		live.MarkCold(machine.LastBlob())
	}
	return machine, nil
}

// savedBodies is a bodies.Saved.
type savedBodies struct{ *Snapshot }

func (s savedBodies) PlaceFiles(folder string) error {
	for _, file := range s.manifest.Files {
		if path.Dir(file.Name) == tablesName {
			if err := s.place(file, filepath.Join(folder, path.Base(file.Name))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s savedBodies) ReadRecent(consume func(io.Reader) error) error {
	return s.read(recentName, consume)
}

// place shares a table, which Pebble never changes, and copies any other file.
// Reading every table would make a start as slow as the backlog is large, so that is left to Scrub.
func (s *Snapshot) place(file file, target string) error {
	source := s.path(file.Name)
	if !bodies.IsTable(file.Name) {
		if err := s.read(file.Name, func(io.Reader) error { return nil }); err != nil {
			return err
		}
		return vfs.Copy(vfs.Default, source, target)
	}
	if err := s.checkSize(file); err != nil {
		return err
	}
	return vfs.LinkOrCopy(vfs.Default, source, target)
}

// read gives consume a file and then checks the whole of it. Damage outranks consume's own error, as its likely cause.
func (s *Snapshot) read(name string, consume func(io.Reader) error) error {
	for _, file := range s.manifest.Files {
		if file.Name != name {
			continue
		}
		checked, err := durable.OpenChecked(s.path(name), file.Digest)
		if err != nil {
			return err
		}
		defer func() { _ = checked.Close() }()
		consumeErr := consume(bufio.NewReaderSize(checked, 128<<10))
		if _, err := io.Copy(io.Discard, checked); err != nil {
			return err
		}
		if consumeErr != nil {
			return fmt.Errorf("reading %s: %w", s.path(name), consumeErr)
		}
		return nil
	}
	return &durable.DamageError{Path: s.path(manifestName), Cause: fmt.Errorf("it lists no %s", name)}
}
