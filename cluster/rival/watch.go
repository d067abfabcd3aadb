package rival

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/host"
	"raftbus/cluster/peer"
)

// callGiveWay passes on to the other members why their cluster must stop.
var callGiveWay = control.Call[string, control.Nothing]{Name: "give-way"}

// Options are what a Watch is made from.
type Options struct {
	Env    host.Env
	Folder *datadir.Folder
	Raft   *consensus.Raft
	Calls  *control.Client
	Usage  *Usage
	// Self is what this node says of itself in a handshake.
	Self func() peer.Identity
	// Join is the flag.
	Join []string
	// Quiet is how long after its start a node may still be called by a cluster that has a member at its address.
	Quiet time.Duration
}

// Watch looks out for rivals, and stops this node if it is the one to give way. It is safe for concurrent use.
type Watch struct {
	Options
	listening time.Time
	// stranger is the node of another cluster that was met last.
	stranger atomic.Pointer[meeting]
	// winner takes a node to which this cluster must give way.
	winner chan peer.Identity
}

type meeting struct {
	peer.Identity
	at time.Time
}

// New comes just before the node's port opens.
func New(o Options) *Watch {
	w := &Watch{Options: o, listening: time.Now(), winner: make(chan peer.Identity, 1)}
	callGiveWay.Handle(o.Calls.Registry, func(_ context.Context, reason string) (control.Nothing, error) {
		w.Env.Life.Fail(w.Folder.MarkStopped(reason))
		return control.Nothing{}, nil
	})
	return w
}

// Run starts the background work.
func (w *Watch) Run() {
	w.Env.Life.Go(w.giveWay, caller{w.Env, w.Raft, w.Calls.Dialer}.run, func(ctx context.Context) { w.Usage.run(ctx, w.Env.Rest) })
}

// Met hears of a peer that has proved the secret. It never blocks.
func (w *Watch) Met(other peer.Identity) {
	own := w.Self()
	if !areRivals(own, other) {
		return
	}
	w.stranger.Store(&meeting{other, time.Now()})
	w.Env.Log.WarnRarely("met a node of another cluster, or of another recovery of this one", "address", other.Address, "cluster", other.Cluster)
	if w.losesTo(other) {
		select {
		case w.winner <- other:
		default:
		}
	}
}

func (w *Watch) losesTo(other peer.Identity) bool {
	if w.Folder.Identity().Unstarted && !other.Leaderless && !other.Unused {
		return true
	}
	return givesWay(w.Self(), other, w.Join, w.Usage.young())
}

func (w *Watch) giveWay(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case other := <-w.winner:
			// The first message may have come since Usage last looked.
			if w.Usage.refresh(); w.losesTo(other) {
				w.stop(ctx, other)
				return
			}
		}
	}
}

func (w *Watch) stop(ctx context.Context, other peer.Identity) {
	advice := "This data folder may hold messages that the other cluster lacks, so keep it: `raftbus export` writes them. To join the other cluster, move the folder away"
	if w.Self().Unused {
		advice = "Its cluster has never stored a message: check that the right volume is mounted. To join the other cluster, move this data folder away"
	}
	reason := fmt.Sprintf("this node has met another cluster at %s (id %s, generation %d), and its own has stopped so that two never serve under one name. "+
		"Nothing was deleted. %s", other.Address, other.Cluster, other.Generation, advice)
	stopped := w.Folder.MarkStopped(reason)
	// A member that misses this stops when it meets the other cluster itself.
	callGiveWay.AskEach(ctx, w.Calls, w.Env.SilenceLimit(), w.Raft.Members().Without(w.Raft.ID), reason)
	w.Env.Life.Fail(stopped)
}

// AwaitCalls says that it is too early for this node to start a cluster, or is nil.
func (w *Watch) AwaitCalls() error {
	if time.Since(w.listening) < w.Quiet {
		return errors.New("waiting to hear whether a cluster has a member at this address")
	}
	return nil
}

// MayStartRestored says why a restored node must wait with its first start, or is nil. The caller has just called every --join address.
func (w *Watch) MayStartRestored() error {
	if last := w.stranger.Load(); last != nil && time.Since(last.at) < w.Env.LeaseLimit() {
		return fmt.Errorf("this node was restored as a new cluster, but the node at %s runs in another cluster, %s. "+
			"Restore on one machine only, and stop what is left of the earlier cluster. To replace a member's disk, restore nothing", last.Address, last.Cluster)
	}
	return w.AwaitCalls()
}
