package cluster

import (
	"context"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/logstore"
	"raftbus/cluster/memory"
	"raftbus/cluster/memory/fairshare"
	"raftbus/snapshots/bodies"
)

// commons is the memory and the disk that all of a node's copies divide among them. Its zero value is for a copy that is alone.
type commons struct {
	ledger *fairshare.Ledger
	caches *bodies.Caches
}

func newCommons(limit memory.Limit) commons {
	return commons{new(fairshare.Ledger), bodies.NewCaches(limit.Shares().Bodies)}
}

// holdings are one copy's parts of the commons, apart from its clients' buffers.
type holdings struct {
	// copies counts the open copies, each as one.
	copies *fairshare.Part
	// state is for the replicated state, and reserve for the disk space that draining the backlog takes.
	state, reserve *fairshare.Part
	// archives is for the memory of archived messages, which is no part of the state's.
	archives *fairshare.Part
	// recent, fetched and log are for the caches.
	recent, fetched, log *fairshare.Part
}

func (c commons) join(limit memory.Limit) *holdings {
	shares := limit.Shares()
	h := &holdings{
		copies: c.ledger.Part("copies", 0), state: c.ledger.Part("state", shares.State), reserve: c.ledger.Part("disk reserve", 0),
		recent: c.ledger.Part("recent bodies", bodies.RecentBytes(shares.Bodies)), fetched: c.ledger.Part("fetched bodies", bodies.FetchedBytes(shares.Bodies)),
		log: c.ledger.Part("log cache", 2*logstore.CacheBytes), archives: c.ledger.Part("archives", 0),
	}
	h.copies.Set(1)
	return h
}

func (h *holdings) leave() {
	for _, part := range []*fairshare.Part{h.copies, h.state, h.reserve, h.archives, h.recent, h.fetched, h.log} {
		part.Set(0)
	}
}

// alone reports whether this node has no copy of another namespace open.
func (h *holdings) alone() bool { return h.copies.Others() == 0 }

// storage says how a copy keeps its bodies and its log.
func (h *holdings) storage(config Config, env host.Env) consensus.Storage {
	shares := config.MemoryLimit.Shares()
	storage := consensus.Storage{LogCache: h.log, Bodies: bodies.Options{
		Logger: config.Logger, OnFailure: env.Life.Fail,
		MemoryBytes: int(shares.Bodies), Caches: config.commons.caches, Recent: h.recent, Fetched: h.fetched,
	}}
	if config.tenant != nil {
		// There may be hundreds of these, and neither a memtable nor a preallocated segment ever shrinks.
		storage.Bodies.MemtableBytes = int(max(shares.Limit/1024, 512<<10))
		storage.SparseLog = true
	}
	if config.adjustStorage != nil {
		config.adjustStorage(&storage.Bodies)
	}
	return storage
}

// shedWhenIdle leaves to the other namespaces what a copy has kept from a busy time.
func (h *holdings) shedWhenIdle(ctx context.Context, env host.Env, g *group.Group) {
	const idleAfter = 10 * time.Second
	var applied, shedAt uint64
	for changed := time.Now(); env.Rest.Beat(ctx, time.Second); {
		if now := g.Applied(); now != applied {
			applied, changed = now, time.Now()
		}
		// A peek fills a cache and applies nothing.
		holds := applied != shedAt || h.fetched.Used() > 0
		if holds && time.Since(changed) >= idleAfter && !h.alone() && g.Readiness.Ready() == nil {
			g.Shed()
			shedAt, changed = applied, time.Now()
		}
	}
}

// Ledger is what the node's namespaces divide its memory by.
func (n *Namespace) Ledger() *fairshare.Ledger { return n.config.commons.ledger }

// Beat paces a loop of housekeeping, and reports false once the context has ended. While nothing
// happens in the namespace it waits for longer than the period: up to ten seconds.
func (n *Namespace) Beat(ctx context.Context, period time.Duration) bool {
	return n.env.Rest.Beat(ctx, period)
}
