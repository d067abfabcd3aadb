package cluster

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/offline"
	"raftbus/fsm"
)

// stopOn commits a batch past every check, and returns the error that the node stops with.
func (n *node) stopOn(batch []byte) error {
	n.raft.Propose(fsm.SealEntry(n.Now(), batch))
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
			must(t, n.raft.Snapshot(t.Context()))
			must(t, n.send(queue, bodies[3:]))
			// The first half of the entry is sound, and must leave no trace.
			cause := n.stopOn(fsm.AppendBatch(group.Unnumbered(nil, sendOf(queue, "half")), 0, 0, 1, command))
			if !strings.Contains(cause.Error(), "raftbus node recover") || !strings.Contains(cause.Error(), "raftbus export") {
				t.Fatalf("the node stopped with %v", cause)
			}

			stopped, err := offline.Read(t.Context(), n.config.DataDir)
			must(t, err)
			if _, messages := stopped.Count(); messages != int64(len(bodies)) || stopped.Damage == nil {
				t.Errorf("it reads %d messages, and reports %v", messages, stopped.Damage)
			}
			must(t, stopped.Close())

			n.recoverAlone()
			startAll(n)
			expectContents(queue, bodies, n)
			if kept, _ := filepath.Glob(n.folder.File("damaged-log-*/*.wal")); len(kept) != 1 {
				t.Fatalf("the folder holds the copies %v", kept)
			}
		})
	}
}

func TestALogThatALaterReleaseFinalizedIsRefused(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	n.createQueue()
	cause := n.stopOn(group.Unnumbered(nil, &fsm.RaiseVersion{To: fsm.SupportedVersion + 1}))
	before := filesIn(t, n.folder.File(datadir.LogName))
	_, exportErr := offline.Read(t.Context(), n.config.DataDir)
	_, recoveryErr := offline.PlanRecovery(t.Context(), offline.Copy{Path: n.config.DataDir}, nil)
	refused := func(err error) bool { return err != nil && strings.HasSuffix(err.Error(), "run that release") }
	if all := []error{cause, exportErr, recoveryErr}; slices.ContainsFunc(all, func(err error) bool { return !refused(err) }) {
		t.Fatalf("got %v", errors.Join(all...))
	}
	if !maps.Equal(before, filesIn(t, n.folder.File(datadir.LogName))) {
		t.Fatal("the log was changed")
	}
}
