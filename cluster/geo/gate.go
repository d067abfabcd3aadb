package geo

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"raftbus/cluster/member"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
	"raftbus/fsm/message"
)

// Gate decides when a committed entry may be applied. At a maximum lag of 0 that is once a majority
// of every secondary has stored it. On a fenced node it is never.
//
// Only a leader knows what the secondary has stored, so only a leader decides. It tells its followers
// of no commit beyond what it has released itself, and they apply whatever they are told of.
//
// It implements group.Gate and raftnet.Regions.
type Gate struct {
	site
	lag     *LagTracker
	changed wait.Signal

	// released is the last entry that this node may apply.
	released atomic.Uint64
	// limit is the maximum lag as of the last entry applied.
	limit atomic.Int64
	// opensAt is the last committed entry that ends a maximum lag of 0. It releases those before it. Otherwise
	// it could never be applied itself, and a restart would wait at entries that were let through long ago.
	opensAt atomic.Uint64
	// asked is set once this process has given the other regions a chance to say that they have taken over.
	asked atomic.Bool
	// single is set while the cluster has one region and no replicas.
	single atomic.Bool
}

func newGate(s site, lag *LagTracker) *Gate {
	g := &Gate{site: s, lag: lag, changed: wait.NewSignal()}
	g.limit.Store(int64(NoMaxLag))
	return g
}

// Release implements group.Gate.
func (g *Gate) Release(index uint64) bool {
	if index <= g.released.Load() {
		return true
	}
	if !g.asked.Load() || g.identity().Fenced {
		return false
	}
	if g.readLimit() == 0 && index > g.opensAt.Load() && index > g.Secured() {
		return false
	}
	g.releaseThrough(index)
	return true
}

// Waiting implements group.Gate.
func (g *Gate) Waiting(index uint64, entry []byte) {
	if clearsMaxLag(entry) {
		g.opensAt.Store(index)
	}
}

// Changed implements group.Gate.
func (g *Gate) Changed() wait.Signal { return g.changed }

// Applied implements group.Gate.
func (g *Gate) Applied(index uint64, stamp message.Time) {
	g.releaseThrough(index)
	if stamp != 0 {
		g.lag.book.noteEntry(index, stamp)
	}
	g.readLimit()
}

// Report implements group.Gate. A leader tells its followers the lags, so that the next one carries on from them.
func (g *Gate) Report() []byte {
	if g.single.Load() {
		return nil
	}
	return g.lag.encode()
}

// Hear implements group.Gate.
func (g *Gate) Hear(report []byte) { g.lag.hear(report) }

// Admits implements raftnet.Regions.
func (g *Gate) Admits(other peer.Identity) bool {
	own := g.identity()
	return !own.Fenced && other.Generation == own.Generation
}

// Releasable implements raftnet.Regions.
func (g *Gate) Releasable(commit uint64) uint64 {
	if g.single.Load() && g.limit.Load() != 0 {
		return commit
	}
	return min(commit, g.released.Load())
}

// Released implements raftnet.Regions.
func (g *Gate) Released(index uint64) {
	g.releaseThrough(index)
	g.changed.Raise()
}

// Progressed implements raftnet.Regions.
func (g *Gate) Progressed() { g.changed.Raise() }

// Secured is the last entry that a majority of every secondary has stored. It is zero with no secondary, or if this node does not lead.
func (g *Gate) Secured() uint64 {
	leader, regions := g.raft.Leader(), secondaries(g.raft.Members(), g.region)
	if leader.ID != g.raft.ID || len(regions) == 0 {
		return 0
	}
	least := uint64(math.MaxUint64)
	for _, region := range regions {
		least = min(least, g.storedByMajority(region, leader.Term))
	}
	return least
}

func (g *Gate) releaseThrough(index uint64) {
	for {
		seen := g.released.Load()
		if seen >= index || g.released.CompareAndSwap(seen, index) {
			return
		}
	}
}

// forgetUncommitted comes with a new generation. An append that the old leader sent in vain may
// have released indexes that the new leader uses for other entries.
func (g *Gate) forgetUncommitted() { g.released.Store(min(g.released.Load(), g.raft.CommitIndex())) }

// readLimit reads the maximum lag from the state, and keeps it for those who ask too often to take the state's lock.
func (g *Gate) readLimit() time.Duration {
	limit := g.maxLag()
	g.limit.Store(int64(limit))
	return limit
}

// run keeps up with the membership, and with a generation or a snapshot that changes the setting without an entry.
func (g *Gate) run(ctx context.Context) {
	for {
		members := g.raft.Members()
		g.single.Store(len(members) > 0 && !isRegional(members))
		g.readLimit()
		g.lag.update(members)
		if !g.env.Rest.Beat(ctx, wait.Tick) {
			return
		}
	}
}

// askOtherRegions keeps a primary that returns from serving before it has heard whether it was
// replaced. The handshakes are the question, and a region that cannot be reached is not waited for.
func (g *Gate) askOtherRegions(ctx context.Context) {
	if members := g.raft.Members(); members.HasReplicas() {
		g.calls.DescribeEach(ctx, g.env.AnswerLimit(), members.Where(func(m member.Member) bool { return m.Region != g.region }))
	}
	g.asked.Store(true)
	g.changed.Raise()
}
