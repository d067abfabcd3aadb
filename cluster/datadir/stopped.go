package datadir

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"raftbus/snapshots/durable"
)

// stoppedName keeps a node from starting until an operator deletes the file. It holds the reason.
const stoppedName = "stopped.txt"

// ErrStopped is wrapped by the errors of a folder that MarkStopped has marked.
var ErrStopped = errors.New("the data folder is marked as stopped")

type stoppedError struct{ error }

func (stoppedError) Unwrap() error { return ErrStopped }

// MarkStopped makes every later Open fail for the reason, and returns the error with which the node should stop now.
func (f *Folder) MarkStopped(reason string) error {
	written := os.WriteFile(f.File(stoppedName), []byte(reason+"\n"), 0o600)
	return errors.Join(f.stoppedError(reason), written, durable.SyncFolder(f.Path))
}

func (f *Folder) checkNotStopped() error {
	reason, err := os.ReadFile(f.File(stoppedName))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.stoppedError(strings.TrimSpace(string(reason)))
}

func (f *Folder) stoppedError(reason string) error {
	return stoppedError{fmt.Errorf("%s. To keep this side instead, stop the other for good and delete %s", reason, f.File(stoppedName))}
}
