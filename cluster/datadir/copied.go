package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"raftbus/snapshots/durable"
)

// birthPrefix starts the name of the marker, an empty file in the log's folder. The rest of the name is the moment
// at which the file system made that file. A copy of the file is made later, and no tool can hide that.
const birthPrefix = "born-"

// fileTimes say when a file was made, when its content was last written, and when anything about it last changed. A tool can set only the second.
type fileTimes struct{ born, modified, changed time.Time }

// backdated reports a file that was given a time from before its birth, as a copy is. A write after
// the clock was put back leaves such a time too, but it moves changed back with it.
func (t fileTimes) backdated() bool { return t.modified.Before(t.born) && !t.changed.Before(t.born) }

// CopyEvidence is the path of a file whose removal declares the log to be the original again. It is empty unless
// the log is a copy, made since MarkOriginal. A disk snapshot keeps its files' births, and so is not noticed.
func (f *Folder) CopyEvidence() string {
	for _, path := range f.logFiles() {
		if times, known := timesOf(path); known && isMarker(path) && filepath.Base(path) != birthName(times.born) {
			return path
		}
	}
	return ""
}

// noteCopiedFiles is for a tool such as rsync, which replaces only the files that differ and gives them their old
// times. The next write would hide that, so it spoils the marker's name before the log is opened.
func (f *Folder) noteCopiedFiles() error {
	var marker string
	var marked, lastCopied time.Time
	for _, path := range f.logFiles() {
		if times, known := timesOf(path); known && isMarker(path) {
			marker, marked = path, times.born
		} else if known && times.backdated() && times.born.After(lastCopied) {
			lastCopied = times.born
		}
	}
	if marker == "" || !lastCopied.After(marked) {
		return nil
	}
	return errors.Join(os.Rename(marker, filepath.Join(f.File(LogName), birthPrefix+"elsewhere")), durable.SyncFolder(f.File(LogName)))
}

// MarkOriginal records that the log, as it is now, is the node's own. It writes nothing if that is on record
// already, or where the system does not tell when a file was made.
func (f *Folder) MarkOriginal() error {
	folder := f.File(LogName)
	if _, known := timesOf(folder); !known {
		return nil
	}
	markers := slices.DeleteFunc(f.logFiles(), func(path string) bool { return !isMarker(path) })
	if len(markers) > 0 && f.CopyEvidence() == "" {
		return nil
	}
	for _, marker := range markers {
		if err := os.Remove(marker); err != nil {
			return err
		}
	}
	unnamed := filepath.Join(folder, "born"+durable.UnfinishedSuffix)
	if err := os.WriteFile(unnamed, nil, 0o600); err != nil {
		return err
	}
	times, _ := timesOf(unnamed)
	return errors.Join(os.Rename(unnamed, filepath.Join(folder, birthName(times.born))), durable.SyncFolder(folder))
}

func birthName(born time.Time) string { return birthPrefix + strconv.FormatInt(born.UnixNano(), 10) }

func isMarker(path string) bool { return strings.HasPrefix(filepath.Base(path), birthPrefix) }

func (f *Folder) logFiles() (paths []string) {
	entries, _ := os.ReadDir(f.File(LogName)) // The log reports its own damage.
	for _, entry := range entries {
		paths = append(paths, filepath.Join(f.File(LogName), entry.Name()))
	}
	return paths
}
