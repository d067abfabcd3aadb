package repair

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"raftbus/cluster/control"
	"raftbus/cluster/datadir"
	"raftbus/cluster/group"
	"raftbus/cluster/host"
	"raftbus/cluster/member"
	"raftbus/fsm"
	"raftbus/snapshots/durable"
)

const (
	checkKey = "state-check"
	// Checks are at least checkEvery apart, and checkShare times as long as one takes: 1% of a core.
	checkEvery = 5 * time.Second
	checkShare = 100
	// idleCheckEvery applies while nothing is written.
	idleCheckEvery = time.Hour
	keptHashes     = 8
)

type stateHash struct {
	Index uint64 `json:"index"`
	Hash  string `json:"hash"`
}

// Hashes compares this node's state with its peers'.
//
// The leader changes a cluster value, and every node hashes its state as of the entry that did so.
// The hashes travel in the reports of Exchange and not in the log, so they do not depend on the state
// that they check. The bytes that are hashed follow the machine version, so they are the same in every release.
type Hashes struct {
	env        host.Env
	group      *group.Group
	path       string
	mismatched func()
	freezer    *freezer

	mutex sync.Mutex
	own   []stateHash
	// theirs is by node id.
	theirs map[string][]stateHash
	found  control.Comparison
	// differedAt is the index of the latest mismatch.
	differedAt uint64
}

func newHashes(o MonitorOptions) *Hashes {
	h := &Hashes{
		env: o.Env, group: o.Group, path: o.Folder.Path, mismatched: o.Mismatched,
		freezer: &freezer{frozen: make(chan *fsm.Snapshot, 1)}, theirs: map[string][]stateHash{},
	}
	o.Group.Inspect(h.freezer)
	return h
}

// freezer is the group.Inspector that freezes the state whenever the value under checkKey changes.
// That copies a few bytes for each 256 messages.
type freezer struct {
	requested []byte
	// frozen has the newest state that waits to be hashed.
	frozen chan *fsm.Snapshot
}

func (f *freezer) Loaded(machine *fsm.Machine) { f.requested = machine.ClusterValue(checkKey) }

func (f *freezer) Applied(machine *fsm.Machine) {
	value := machine.ClusterValue(checkKey)
	if bytes.Equal(value, f.requested) {
		return
	}
	f.requested = value
	select {
	case <-f.frozen:
	default:
	}
	f.frozen <- machine.Snapshot()
}

// run hashes what has been frozen and, on the leader, asks for the next check.
func (h *Hashes) run(ctx context.Context) {
	var cost time.Duration
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case state := <-h.freezer.frozen:
			started := time.Now()
			h.add(state)
			last = time.Now()
			cost = last.Sub(started)
		case <-h.env.Rest.Next(time.Second):
			interval := max(checkEvery, checkShare*cost)
			if h.group.Applied() == h.latest().Index {
				interval = max(interval, idleCheckEvery)
			}
			if time.Since(last) >= interval && h.requestCheck() {
				last = time.Now()
			}
		}
	}
}

func (h *Hashes) add(state *fsm.Snapshot) {
	hash := state.Hash()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.own = append(h.own[max(0, len(h.own)+1-keptHashes):], stateHash{state.Index(), hex.EncodeToString(hash[:16])})
}

// requestCheck reports false unless this node leads and has a peer.
func (h *Hashes) requestCheck() bool {
	if len(h.group.Raft.Members()) <= 1 {
		return false
	}
	run, err := h.group.Leader.Run()
	return err == nil && run.Offer(&fsm.SetClusterValue{Key: checkKey, Value: []byte(datadir.NewID())})
}

func (h *Hashes) recent() []stateHash {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.own)
}

func (h *Hashes) latest() stateHash {
	if own := h.recent(); len(own) > 0 {
		return own[len(own)-1]
	}
	return stateHash{}
}

func (h *Hashes) hear(node string, theirs []stateHash) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.theirs[node] = theirs
}

// Result is what the comparisons have shown so far.
func (h *Hashes) Result() control.Comparison {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.found
}

// Judge reports any difference, and fails this node only if a majority of the voters agrees on another state.
func (h *Hashes) Judge() {
	members := h.group.Raft.Members()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, own := range h.own {
		h.judge(own, members)
	}
	maps.DeleteFunc(h.theirs, func(id string, _ []stateHash) bool { return !members.Has(id) })
}

// judge needs the mutex.
func (h *Hashes) judge(own stateHash, members member.List) {
	heard, differing, votes := h.tally(own, members)
	if heard > 0 && own.Index > h.found.StateIndex {
		h.found.StateIndex, h.found.StateHash = own.Index, own.Hash
	}
	if len(differing) == 0 {
		if heard == len(members)-1 && own.Index > h.differedAt {
			h.found.StateMismatch = ""
		}
		return
	}
	mismatch := fmt.Sprintf("its state at entry %d differs from that of %s", own.Index, strings.Join(differing, " and "))
	if own.Index > h.differedAt {
		h.differedAt, h.found.StateMismatch = own.Index, mismatch
		h.mismatched()
		h.env.Log.Error("state mismatch between nodes", "index", own.Index, "hash", own.Hash, "differing", differing)
	}
	for _, count := range votes {
		if count >= members.Quorum() {
			h.env.Life.Fail(&durable.DamageError{Path: h.path, Cause: fmt.Errorf("%s, a majority", mismatch)})
		}
	}
}

// tally counts the members that have hashed the same entry, names those that differ, and counts the voters for each other hash.
func (h *Hashes) tally(own stateHash, members member.List) (heard int, differing []string, votes map[string]int) {
	votes = map[string]int{}
	for _, other := range members {
		theirs := h.theirs[other.ID]
		at := slices.IndexFunc(theirs, func(hash stateHash) bool { return hash.Index == own.Index })
		if at < 0 {
			continue
		}
		heard++
		if theirs[at] == own {
			continue
		}
		differing = append(differing, other.Name)
		if other.Voter {
			votes[theirs[at].Hash]++
		}
	}
	return heard, differing, votes
}
