package cluster

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/geo"
	"raftbus/cluster/group"
	"raftbus/cluster/wait"
	"raftbus/fsm"
)

func TestOnlyACommittedSettingOpensTheGate(t *testing.T) {
	t.Parallel()
	for name, behind := range map[string]int{"one entry waits": 0, "more wait than the library queues": 200} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := plan(t, 3, func(config *Config) { config.Join, config.Expect, config.Region = config.Join[:2], 2, "east" })
			voters, replica := nodes[:2], nodes[2]
			replica.config.Region, replica.config.Replica = "west", true
			startAll(nodes...)
			queue := nodes[0].createQueue()
			must(t, nodes[0].regions.MaxLag.Set(t.Context(), 0))
			must(t, nodes[1].Barrier(t.Context()))
			replica.halt()
			leader, followers := roles(voters)
			sent := make(chan error, 1)
			leader.Stream().Submit(sendOf(queue, "held"), func(_ fsm.Result, err error) { sent <- err })
			var held uint64
			waitFor(t, "an entry to wait", func() bool {
				leader, followers = roles(voters)
				held = leader.group.Leader.Reached()
				return held > leader.group.Applied() && held > leader.regions.Gate.Secured()
			})
			for range behind {
				_, err := leader.raft.Propose(fsm.SealEntry(leader.Now())).Await(t.Context())
				must(t, err)
			}

			followers[0].halt()
			ctx, cancel := context.WithTimeout(t.Context(), 4*wait.Tick)
			defer cancel()
			if leader.regions.MaxLag.Set(ctx, geo.NoMaxLag) == nil {
				t.Fatal("one of two voters changed the setting")
			}
			if released := leader.regions.Gate.Releasable(math.MaxUint64); released >= held || leader.group.Applied() >= held || len(sent) > 0 && <-sent == nil {
				t.Fatalf("at a maximum lag of %s, entry %d was held, and entry %d is released", leader.regions.MaxLag.Get(), held, released)
			}

			followers[0].start()
			eventually(t, "the gate to open", func() error { return leader.regions.MaxLag.Set(t.Context(), geo.NoMaxLag) })
			for _, n := range voters {
				must(t, n.Barrier(t.Context()))
			}
		})
	}
}

func TestTheGateOpensAfterARestartWithALongLog(t *testing.T) {
	t.Parallel()
	nodes := plan(t, 2, func(config *Config) {
		config.Join, config.Expect, config.Region, config.SnapshotLogBytes = config.Join[:1], 1, "east", 64<<20
	})
	voter, replica := nodes[0], nodes[1]
	replica.config.Region, replica.config.Replica = "west", true
	startAll(nodes...)
	must(t, voter.regions.MaxLag.Set(t.Context(), 0))
	// Far more than the library queues, and all of them wait at the gate after the restart.
	var last consensus.Proposal
	for range 40_000 {
		last = voter.raft.Propose(fsm.SealEntry(voter.Now()))
	}
	_, err := last.Await(t.Context())
	must(t, err)
	must(t, voter.Barrier(t.Context()))
	replica.halt()
	voter.halt()
	voter.start()
	eventually(t, "the gate to open", func() error { return voter.regions.MaxLag.Set(t.Context(), geo.NoMaxLag) })
	eventually(t, "the node to serve", func() error { return voter.Barrier(t.Context()) })
}

func TestSnapshotsAtZeroLagHaveOnlyWhatTheSecondaryStored(t *testing.T) {
	t.Parallel()
	nodes := launchRegions(t, "east", "west")
	voter, replica := nodes[0], nodes[1]
	queue := voter.createQueue()
	must(t, voter.regions.MaxLag.Set(t.Context(), 0))

	// Under a steady load some entry nearly always waits at the gate.
	loading, stop := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for loading.Err() == nil {
				_, _ = voter.try(&fsm.Noop{})
			}
		})
	}
	for range 3 {
		must(t, voter.send(queue, []string{"stored"}))
		must(t, voter.group.Snapshots.Cover(t.Context(), voter.group.Applied()))
	}
	stop()
	senders.Wait()

	replica.halt()
	waiting, err := voter.raft.Propose(fsm.SealEntry(voter.Now(), group.Unnumbered(nil, sendOf(queue, "waiting")))).Await(t.Context())
	must(t, err)
	// The snapshot outlasts any limit between nodes, and does not keep a later entry from reaching the gate.
	taken := make(chan error, 1)
	go func() { taken <- voter.raft.Snapshot(t.Context()) }()
	select {
	case err := <-taken:
		t.Fatalf("entry %d should wait, yet the snapshot ended at %d with %v", waiting, voter.raft.Snapshots.Index(), err)
	case <-time.After(voter.env.LeaseLimit() + 2*wait.Tick):
	}
	_, err = voter.raft.Propose(fsm.SealEntry(voter.Now(), group.Unnumbered(nil, sendOf(queue, "later")))).Await(t.Context())
	must(t, err)
	if voter.group.Applied() >= waiting {
		t.Fatalf("entry %d should wait, yet the state is at %d", waiting, voter.group.Applied())
	}
	replica.start()
	must(t, <-taken)
	if index := voter.raft.Snapshots.Index(); index < waiting {
		t.Fatalf("the snapshot is at %d, before entry %d", index, waiting)
	}
	// A snapshot whose state did not match its index would lose or double a message here.
	voter.halt()
	voter.start()
	expectContents(queue, []string{"stored", "stored", "stored", "waiting", "later"}, nodes...)
}
