package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

// NoMaxLag is the maximum lag that never holds the primary back.
const NoMaxLag time.Duration = -1

// hold keeps committed entries from being applied. Every acknowledgement, delivery and read follows
// from applying an entry, so at a maximum lag of 0 this one wait covers them all.
//
// Only a leader decides. It tells its followers of no commit beyond what it has released itself.
type hold struct {
	// released is the last entry that this node may apply, and waiting the one that it is held at, or zero.
	released, waiting atomic.Uint64
	// passed is the last entry that was applied unseen, before its release.
	passed atomic.Uint64
	// maxLag is the setting as of the last entry applied.
	maxLag atomic.Int64
	// lifting counts the requests under way for a maximum lag other than 0.
	lifting atomic.Int32
	// liftAt is where the applying goroutine last found a committed entry that begins with liftMark.
	liftAt uint64
	// unread is how far it has looked, so that it reads no entry twice.
	unread   uint64
	progress signal
}

// liftMark begins an entry that sets a maximum lag other than 0. Once committed, it releases those before
// it, or it could never be applied itself, and a restart would be held at entries that were let go long ago.
var (
	liftMark   = unnumbered(nil, &fsm.SetClusterValue{Key: maxLagKey})
	entryStart = len(fsm.SealEntry(0))
)

func (h *hold) release(index uint64) {
	for seen := h.released.Load(); seen < index && !h.released.CompareAndSwap(seen, index); {
		seen = h.released.Load()
	}
}

// maxLag reads the setting from the state.
func (c *Cluster) maxLag() time.Duration {
	limit := readSetting(c, maxLagKey, NoMaxLag)
	c.regions.hold.maxLag.Store(int64(limit))
	return limit
}

// hides reports whether the state has entries that no other node may be told to apply.
func (h *hold) hides() bool { return h.passed.Load() > h.released.Load() }

// awaitRelease returns once an entry may be applied, or reports false if the node stops first.
func (c *Cluster) awaitRelease(index uint64) bool {
	h := &c.regions.hold
	defer h.waiting.Store(0)
	for index > h.released.Load() {
		if c.regions.asked.Load() && !c.folder.identity().Fenced {
			if c.maxLag() != 0 || c.secured() >= index || c.isLifted(index) {
				h.release(index)
				break
			}
			if h.lifting.Load() > 0 && c.isClogged(index) {
				c.passUnseen(index)
				break
			}
		}
		h.waiting.Store(index)
		select {
		case <-h.progress:
		case <-time.After(tick):
		case <-c.running.Done():
			return false
		}
	}
	return true
}

// isClogged reports whether so much waits behind the entry that the library has stopped to queue it.
// It takes no proposal until then, so a request to lift the hold could never commit.
func (c *Cluster) isClogged(index uint64) bool {
	const libraryQueue = 128
	consensus := c.raft.Load()
	if consensus == nil {
		return false
	}
	committed := consensus.CommitIndex()
	return committed >= index+libraryQueue && consensus.AppliedIndex() < committed
}

// passUnseen lets an entry be applied without releasing it. Clients hear of an entry only through the
// epoch of their node's stream, so this node gives up its own, and the next one registers behind the hold.
func (c *Cluster) passUnseen(index uint64) {
	c.regions.hold.passed.Store(index)
	if stream := c.Stream(); stream.Epoch() != 0 {
		c.endStream(stream, "too many entries wait for the secondary")
	}
}

// isLifted reports whether the entry at index or a later committed one lifts the hold.
func (c *Cluster) isLifted(index uint64) bool {
	h := &c.regions.hold
	if h.liftAt >= index && c.lifts(h.liftAt) {
		return true
	}
	h.unread = max(h.unread, index)
	for consensus := c.raft.Load(); consensus != nil && h.unread <= consensus.CommitIndex(); h.unread++ {
		if c.lifts(h.unread) {
			h.liftAt = h.unread
			return true
		}
	}
	return false
}

func (c *Cluster) lifts(index uint64) bool {
	var entry raft.Log
	return c.log.GetLog(index, &entry) == nil && entry.Type == raft.LogCommand &&
		len(entry.Data) > entryStart && bytes.HasPrefix(entry.Data[entryStart:], liftMark)
}

// secured is the last entry that a majority of every secondary has stored. It is zero with no secondary, or if this node does not lead.
func (c *Cluster) secured() uint64 {
	leader, groups := c.leader(), secondaries(c.members(), c.config.Region)
	if leader.id != c.NodeID() || len(groups) == 0 {
		return 0
	}
	least := uint64(math.MaxUint64)
	for _, group := range groups {
		least = min(least, c.storedByMajority(group, leader.term))
	}
	return least
}

func (c *Cluster) storedByMajority(group []member, term uint64) uint64 {
	stored := make([]uint64, len(group))
	for i, m := range group {
		stored[i] = c.transport.Stored(raft.ServerID(m.ID), term)
	}
	slices.Sort(stored)
	return stored[len(stored)-majorityByName(group)]
}

// reached is how far a leader has come, counting an entry that it holds back. Nodes that stay short of it are not ready.
func (c *Cluster) reached() uint64 { return max(c.applied.Load(), c.regions.hold.waiting.Load()) }

// SetMaxLag sets how far the secondary may fall behind: NoMaxLag, a span at which sends are refused,
// or 0 for nothing to happen until it has the entry. It needs the primary's quorum, and never the secondary.
func (c *Cluster) SetMaxLag(ctx context.Context, limit time.Duration) error {
	if limit != NoMaxLag && !hasReplicas(c.members()) {
		return errors.New("the cluster has no secondary region: start nodes with --region NAME --replica first")
	}
	if err := tellLeader(ctx, c, callSetMaxLag, c.commitMaxLag, limit); err != nil {
		return err
	}
	// The setting holds. This only lets the caller's next request to this node see it.
	ctx, cancel := context.WithTimeout(ctx, c.silenceLimit())
	defer cancel()
	pollUntil(ctx, func() bool { return c.maxLag() == limit })
	return nil
}

func (c *Cluster) commitMaxLag(ctx context.Context, limit time.Duration) (nothing, error) {
	if c.leader().id != c.NodeID() {
		return nothing{}, errNotLeader
	}
	set := unnumbered(nil, &fsm.SetClusterValue{Key: maxLagKey, Value: encodeSetting(c.ID(), c.Generation(), limit)})
	if limit != 0 {
		c.regions.hold.lifting.Add(1)
		defer c.regions.hold.lifting.Add(-1)
		c.regions.hold.progress.raise()
		return nothing{}, c.commitAlone(ctx, liftMark, set)
	}
	next := c.applied.Load() + 1
	unchanged := c.maxLag() == 0
	for _, last := c.log.Bounds(); unchanged && next <= last; next++ {
		unchanged = !c.lifts(next)
	}
	if unchanged {
		return nothing{}, nil
	}
	return nothing{}, c.commitAlone(ctx, set)
}

// explainHold adds the likely cause to the reason why a node is not ready.
func (c *Cluster) explainHold(unready error) error {
	if c.fenced() != nil || c.regions.hold.maxLag.Load() != 0 {
		return unready
	}
	return fmt.Errorf("%w; the maximum lag is 0, so a majority of the secondary must be up too, until `raftbus geo set --max-lag none`", unready)
}

// transportRegions implements raftnet.Regions.
type transportRegions struct{ *Cluster }

func (t transportRegions) Admits(other peer.Identity) bool {
	own := t.folder.identity()
	return !own.Fenced && other.Generation == own.Generation
}

func (t transportRegions) Releasable(commit uint64) uint64 {
	if t.regions.single.Load() && t.regions.hold.maxLag.Load() != 0 {
		return commit
	}
	return min(commit, t.regions.hold.released.Load())
}

func (t transportRegions) Released(index uint64) {
	t.regions.hold.release(index)
	t.Progressed()
}

func (t transportRegions) Progressed() { t.regions.hold.progress.raise() }
