package cluster

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"raftbus/fsm"
)

// stopOn commits a batch past every check, and returns the error that the node stops with.
func (n *node) stopOn(batch []byte) error {
	n.raft.Load().Apply(fsm.SealEntry(n.Now(), batch), 0)
	waitFor(n.t, "the node to stop", func() bool { return n.Err() != nil })
	must(n.t, n.Close())
	return n.Err()
}

func TestMessagesGetOutPastAnEntryThatCannotBeApplied(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]byte{
		"malformed": fsm.AppendCommand(nil, &fsm.Settle{Disposition: 9}),
		"unknown":   {250},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := launch(t, 1, alone)[0]
			queue, bodies := n.createQueue(), numbered("a", 6)
			must(t, n.send(queue, bodies[:3]))
			must(t, await(t.Context(), n.raft.Load().Snapshot()))
			must(t, n.send(queue, bodies[3:]))
			// The first half of the entry is sound, and must leave no trace.
			cause := n.stopOn(fsm.AppendBatch(unnumbered(nil, sendOf(queue, "half")), 0, 0, 1, command))
			if !strings.Contains(cause.Error(), "raftbus node recover") || !strings.Contains(cause.Error(), "raftbus export") {
				t.Fatalf("the node stopped with %v", cause)
			}

			stopped, err := ReadStopped(t.Context(), n.config.DataDir)
			must(t, err)
			if _, messages := stopped.count(); messages != int64(len(bodies)) || stopped.Damage == nil {
				t.Errorf("it reads %d messages, and reports %v", messages, stopped.Damage)
			}
			must(t, stopped.Close())

			n.recoverAlone()
			startAll(n)
			expectContents(queue, bodies, n)
			if kept, _ := filepath.Glob(n.folder.file("damaged-log-*/raft.db")); len(kept) != 1 {
				t.Fatalf("the folder holds the copies %v", kept)
			}
		})
	}
}

func TestALogThatALaterReleaseFinalizedIsRefused(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	n.createQueue()
	cause := n.stopOn(unnumbered(nil, &fsm.RaiseVersion{To: fsm.SupportedVersion + 1}))
	before := filesIn(t, n.folder.file(logName))
	_, exportErr := ReadStopped(t.Context(), n.config.DataDir)
	_, recoveryErr := PlanRecovery(t.Context(), n.config.DataDir)
	refused := func(err error) bool { return err != nil && strings.HasSuffix(err.Error(), "run that release") }
	if all := []error{cause, exportErr, recoveryErr}; slices.ContainsFunc(all, func(err error) bool { return !refused(err) }) {
		t.Fatalf("got %v", errors.Join(all...))
	}
	if !maps.Equal(before, filesIn(t, n.folder.file(logName))) {
		t.Fatal("the log was changed")
	}
}
