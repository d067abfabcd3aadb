package fsm

import (
	"compress/gzip"
	"encoding/gob"
	"flag"
	"os"
	"path/filepath"
	"testing"
)

// The stored logs are the first few that `.ci/run upgrade` has the released commit record. It replays many more.
var releaseLogs = flag.String("release-logs", filepath.Join("testdata", "release"), "the folder of the logs that TestLogsOfTheRelease replays")

// TestLogsOfTheRelease guards machine version 1, which must never change: after every entry this
// build has the state that the release had, byte for byte, and has told its clients the same.
// Equal bytes also mean that each of the two reads the other's snapshots.
func TestLogsOfTheRelease(t *testing.T) {
	const restoreEvery = 37
	files, err := filepath.Glob(filepath.Join(*releaseLogs, "*.log.gz"))
	if err != nil || len(files) == 0 {
		t.Fatalf("%s has no logs: %v", *releaseLogs, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			r := newReplica(t)
			for i, recorded := range readRecordedLog(t, file) {
				index := uint64(i + 1)
				if index%restoreEvery == 0 {
					r = r.restored()
				}
				effects := r.apply(index, recorded.Term, recorded.Entry)
				if fingerprintOfState(r.Machine) != recorded.State {
					t.Fatalf("the state after entry %d is not the release's. The entry begins %.200q", index, recorded.Entry)
				}
				if fingerprintOfEffects(effects) != recorded.Effects {
					t.Fatalf("the effects of entry %d are not the release's. The entry begins %.200q", index, recorded.Entry)
				}
			}
		})
	}
}

func readRecordedLog(t *testing.T, path string) (log []recordedEntry) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err == nil {
		err = gob.NewDecoder(unpacked).Decode(&log)
	}
	if err != nil || len(log) == 0 {
		t.Fatalf("%s has %d entries: %v", path, len(log), err)
	}
	return log
}
