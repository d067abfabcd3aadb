package cluster

import (
	"context"
	"testing"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

func TestOnlyACommittedLiftEndsTheHold(t *testing.T) {
	t.Parallel()
	for name, clogged := range map[string]bool{"a short hold": false, "a hold that clogs the library": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := plan(t, 3, func(config *Config) { config.Join, config.Expect, config.Region = config.Join[:2], 2, "east" })
			voters, replica := nodes[:2], nodes[2]
			replica.config.Region, replica.config.Replica = "west", true
			startAll(nodes...)
			queue := nodes[0].createQueue()
			must(t, nodes[0].SetMaxLag(t.Context(), 0))
			must(t, nodes[1].Barrier(t.Context()))
			replica.halt()
			leader, followers := roles(voters)
			sent := make(chan error, 1)
			leader.Stream().Submit(sendOf(queue, "held"), func(_ fsm.Result, err error) { sent <- err })
			var held uint64
			waitFor(t, "the hold", func() bool {
				leader, followers = roles(voters)
				if held = leader.regions.hold.waiting.Load(); held <= leader.secured() || !clogged {
					return held > leader.secured()
				}
				consensus := leader.raft.Load()
				consensus.Apply(fsm.SealEntry(leader.Now()), tick)
				return consensus.Stats()["fsm_pending"] == "128" && leader.isClogged(held)
			})

			followers[0].halt()
			ctx, cancel := context.WithTimeout(t.Context(), 4*tick)
			defer cancel()
			if leader.SetMaxLag(ctx, NoMaxLag) == nil {
				t.Fatal("one of two voters changed the setting")
			}
			if released := leader.regions.hold.released.Load(); released >= held || len(sent) > 0 && <-sent == nil {
				t.Fatalf("at a maximum lag of %s, entry %d was held, and entry %d is released", leader.maxLag(), held, released)
			}

			followers[0].start()
			eventually(t, "the hold to be lifted", func() error { return leader.SetMaxLag(t.Context(), NoMaxLag) })
			for _, n := range voters {
				must(t, n.Barrier(t.Context()))
			}
		})
	}
}

func TestAHoldIsLiftedAfterARestartWithALongLog(t *testing.T) {
	t.Parallel()
	nodes := plan(t, 2, func(config *Config) {
		config.Join, config.Expect, config.Region, config.SnapshotLogBytes = config.Join[:1], 1, "east", 64<<20
	})
	voter, replica := nodes[0], nodes[1]
	replica.config.Region, replica.config.Replica = "west", true
	startAll(nodes...)
	must(t, voter.SetMaxLag(t.Context(), 0))
	// Far more than the library queues, so that most must pass unseen before the lift can commit.
	var last raft.ApplyFuture
	for range 40_000 {
		last = voter.raft.Load().Apply(fsm.SealEntry(voter.Now()), 0)
	}
	must(t, last.Error())
	replica.halt()
	voter.halt()
	voter.start()
	eventually(t, "the hold to be lifted", func() error { return voter.SetMaxLag(t.Context(), NoMaxLag) })
	eventually(t, "the node to serve", func() error { return voter.Barrier(t.Context()) })
}
