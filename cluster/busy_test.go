package cluster

import (
	"errors"
	"testing"
	"time"

	"raftbus/cluster/group"
	"raftbus/fsm"
)

func TestBusyLeaderIsNotTakenForALostMajority(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3, func(config *Config) { config.PendingTimeout = 2 * time.Second })
	leader, followers := roles(nodes)
	queue := leader.createQueue()
	must(t, followers[0].Barrier(t.Context()))

	askers := []*node{leader, followers[0]}
	answers := make(chan error, len(askers))
	// The applier needs the state's lock, so to it a long view is the same as an entry that takes long.
	leader.View(func(*fsm.Machine) {
		for _, asker := range askers {
			asker.Stream().Submit(sendOf(queue, "once"), func(_ fsm.Result, err error) { answers <- err })
		}
		waitFor(t, "the leader to say that it is busy", func() bool { return errors.Is(leader.Serving(), ErrBusy) })
		// The leader has no room left for another entry, so the follower's command waits though the follower is idle.
		for range group.EntriesInFlight {
			leader.Stream().Submit(&fsm.Noop{}, nil)
		}
		if err := followers[0].Barrier(t.Context()); !errors.Is(err, ErrBusy) || !errors.Is(err, ErrUnavailable) {
			t.Errorf("a barrier behind a busy leader gave %v", err)
		}
	})
	for range askers {
		if err := <-answers; err != nil {
			t.Errorf("a send that waited for a busy leader failed: %v", err)
		}
	}
	expectContents(queue, []string{"once", "once"}, nodes...)
}

func TestCatchUpWritesNothingAndNeedsEveryVoter(t *testing.T) {
	t.Parallel()
	nodes := launch(t, 3)
	leader, followers := roles(nodes)
	leader.createQueue()
	acknowledged := leader.group.Applied()
	waitFor(t, "a follower to catch up", func() bool { return followers[0].CatchUp(t.Context()) })
	if applied := followers[0].group.Applied(); applied < acknowledged {
		t.Fatalf("the follower is at %d, and %d was acknowledged", applied, acknowledged)
	}
	waitFor(t, "a catch-up that leaves the log as it is", func() bool {
		_, before := leader.raft.Log.Bounds()
		caughtUp := followers[0].CatchUp(t.Context())
		_, after := leader.raft.Log.Bounds()
		return caughtUp && after == before
	})
	followers[1].halt()
	if followers[0].CatchUp(t.Context()) {
		t.Fatal("a node caught up without a voter that may have acknowledged more")
	}
}
