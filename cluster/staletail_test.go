package cluster

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"raftbus/cluster/consensus"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/logstore"
	"raftbus/fsm"
)

func TestNoVoteForALogBehindTheNodesOwn(t *testing.T) {
	t.Parallel()
	n := launch(t, 1, alone)[0]
	n.createQueue()
	end, err := n.raft.LogEnd()
	must(t, err)
	mayElect := n.monitor.Elections.MayElect
	if mayElect(consensus.LogEnd{end.Term(), end.Index() - 1}) || mayElect(consensus.LogEnd{end.Term() - 1, end.Index() + 9}) {
		t.Error("a candidate that lacks committed entries could be elected")
	}
	if !mayElect(consensus.LogEnd{end.Term() + 1, 1}) {
		t.Error("a candidate with a later log is refused")
	}
}

// A replica that installs a snapshot may have entries of a deposed leader that reach beyond it.
func TestForcedPromotionLeavesOutADeposedLeadersEntries(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west")
	east, west := nodes[0], nodes[1]
	queue := east.createQueue()
	must(t, errors.Join(east.send(queue, []string{"committed"}), west.Barrier(t.Context())))
	east.halt()
	must(t, west.group.Snapshots.Cover(t.Context(), west.group.Applied()))
	west.halt()

	snapshot := west.raft.LatestSnapshot().Index
	log, err := logstore.Open(west.folder.File(datadir.LogName), logstore.Options{
		Kind: logstore.DefaultKind(), Owner: west.NodeID(), Logger: hclog.NewNullLogger(), Synced: func(time.Duration) {},
	})
	must(t, err)
	must(t, log.DeleteRange(snapshot, snapshot+1000))
	for _, index := range []uint64{snapshot, snapshot + 1} {
		stray := fsm.SealEntry(1, group.Unnumbered(nil, sendOf(queue, "stray")))
		must(t, log.StoreLog(&raft.Log{Index: index, Term: 1, Data: stray}))
	}
	must(t, log.Close())

	west.start()
	must(t, west.regions.Takeover.Force(t.Context(), "west"))
	expectContents(queue, []string{"committed"}, west)
}
