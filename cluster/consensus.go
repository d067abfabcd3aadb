package cluster

import (
	"context"
	"math"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/cluster/raftnet"
)

func (c *Cluster) raftConfig() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(c.NodeID())
	config.HeartbeatTimeout = c.config.ElectionTimeout
	config.ElectionTimeout = c.config.ElectionTimeout
	config.LeaderLeaseTimeout = c.config.ElectionTimeout
	// The transport announces commits, so this only paces retries.
	config.CommitTimeout = 300 * time.Millisecond
	config.BatchApplyCh = true
	config.ShutdownOnRemove = false
	// The library counts entries and ignores followers, so tendLog decides when to snapshot and what to delete.
	config.SnapshotThreshold = math.MaxUint64
	config.TrailingLogs = math.MaxUint64
	config.NoSnapshotRestoreOnStart = true
	config.NoLegacyTelemetry = true
	config.Logger = c.throttle.library("raft")
	return config
}

func (c *Cluster) newTransport() *raftnet.Transport {
	return raftnet.New(raftnet.Options{
		// The library would send about seven in each election timeout, which is most of an idle leader's work.
		AwaitHeartbeat: func(ctx context.Context) { nextBeat(ctx, c.config.ElectionTimeout/3) },
		ID:             raft.ServerID(c.NodeID()),
		Dial: func(ctx context.Context, id raft.ServerID) (*peer.Conn, error) {
			return c.dialNode(ctx, string(id), peer.Raft)
		},
		Patience: c.leaseLimit(),
		Leads: func(term uint64, id raft.ServerID) bool {
			_, isMember := findMember(c.members(), string(id))
			return isMember && c.leader() == leadership{c.NodeID(), term}
		},
		MayElect:      c.mayElect,
		Regions:       transportRegions{c},
		SnapshotIndex: c.snapshots.Index,
		AppliedIndex:  c.applied.Load,
	})
}

func (c *Cluster) startRaft() error {
	var consensus *raft.Raft
	log := haltingLog{c.log, c.fail}
	// On a goroutine of its own, since a failure of the log ends the goroutine that meets it.
	started := make(chan error, 1)
	go func() {
		err := errClosed
		defer func() { started <- err }()
		consensus, err = raft.NewRaft(c.raftConfig(), applier{c}, log, log, c.snapshots, c.transport)
	}()
	if err := <-started; err != nil {
		if cause := c.Err(); cause != nil {
			return cause
		}
		return err
	}
	changed := newSignal()
	consensus.RegisterObserver(raft.NewObserver(nil, false, func(observation *raft.Observation) bool {
		if _, isLeader := observation.Data.(raft.LeaderObservation); isLeader {
			changed.raise()
		}
		return false
	}))
	c.raft.Store(consensus)
	if voters := votersOf(c.members()); len(voters) == 1 && voters[0].ID == c.NodeID() {
		// The only voter has no leader to wait for.
		c.transport.Stand()
	}
	c.tasks.Go(func() { c.followLeaders(c.running, changed) })
	return nil
}

// leadership is a leader's id, empty if none is known, and this node's term.
type leadership struct {
	id   string
	term uint64
}

func (c *Cluster) leader() leadership {
	consensus := c.raft.Load()
	if consensus == nil {
		return leadership{}
	}
	_, id := consensus.LeaderWithID()
	return leadership{string(id), consensus.CurrentTerm()}
}

// followLeaders runs this node's duties under each leader in turn: leading, or forwarding to it.
func (c *Cluster) followLeaders(ctx context.Context, changed signal) {
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for ctx.Err() == nil {
		current := c.leader()
		reign, end := context.WithCancel(ctx)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			c.serveUnder(reign, current)
		}()
		for c.leader() == current && ctx.Err() == nil {
			select {
			case <-changed:
			case <-ticks.C:
			case <-ctx.Done():
			}
		}
		end()
		<-ended
	}
}

func (c *Cluster) serveUnder(ctx context.Context, current leadership) {
	if current.id == "" {
		return
	}
	leader, _ := findMember(c.members(), current.id)
	c.logger.Info("the cluster has a leader", "leader", leader.Name, "term", current.term)
	c.metrics.leaderChanges.Inc()
	if current.id == c.NodeID() {
		c.lead(ctx)
	} else {
		c.follow(ctx, current)
	}
}
