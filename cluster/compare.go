package cluster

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

	"raftbus/fsm"
	"raftbus/snapshots"
)

// The leader changes a cluster value, and every node hashes its state as of the entry that did so.
// The hashes travel in notes and not in the log, so they do not depend on the state that they check.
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

// Comparison is what a node last found when it held its state against its peers'.
type Comparison struct {
	// StateHash is the hash of the node's state as of the entry StateIndex. Both are empty until a first comparison.
	StateIndex uint64 `json:"stateIndex"`
	StateHash  string `json:"stateHash"`
	// StateMismatch names the nodes that differed from this one. It stays until a later comparison finds all members equal.
	StateMismatch string `json:"stateMismatch,omitempty"`
}

type comparison struct {
	// requested is the value under checkKey. The state's lock guards it.
	requested []byte
	// frozen holds the newest state that waits to be hashed.
	frozen chan *fsm.Snapshot

	mutex  sync.Mutex
	own    []stateHash
	cost   time.Duration
	theirs map[string]notes
	found  Comparison
	// differedAt is the index of the latest mismatch.
	differedAt uint64
}

// freezeIfAsked runs after each entry, under the state's lock. Freezing copies a few bytes for each 256 messages.
func (c *Cluster) freezeIfAsked() {
	k := &c.comparison
	if value := c.machine.ClusterValue(checkKey); !bytes.Equal(value, k.requested) {
		k.requested = value
		select {
		case <-k.frozen:
		default:
		}
		k.frozen <- c.machine.Snapshot()
	}
}

// hashStates hashes what has been frozen and, on the leader, asks for the next check.
func (c *Cluster) hashStates(ctx context.Context) {
	k := &c.comparison
	ticks := time.NewTicker(time.Second)
	defer ticks.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case state := <-k.frozen:
			started := time.Now()
			hash := state.Hash()
			last = time.Now()
			k.mutex.Lock()
			k.own = append(k.own[max(0, len(k.own)+1-keptHashes):], stateHash{state.Index(), hex.EncodeToString(hash[:16])})
			k.cost = last.Sub(started)
			k.mutex.Unlock()
		case <-ticks.C:
			wait := max(checkEvery, checkShare*k.cost)
			if c.applied.Load() == k.latest().Index {
				wait = max(wait, idleCheckEvery)
			}
			if time.Since(last) >= wait && len(c.members()) > 1 && c.requestCheck() {
				last = time.Now()
			}
		}
	}
}

// requestCheck reports false unless this node leads.
func (c *Cluster) requestCheck() bool {
	o := c.office.Load()
	return o != nil && o.offer(unnumbered(nil, &fsm.SetClusterValue{Key: checkKey, Value: []byte(newID())}))
}

func (k *comparison) recent() []stateHash {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return slices.Clone(k.own)
}

func (k *comparison) latest() stateHash {
	if own := k.recent(); len(own) > 0 {
		return own[len(own)-1]
	}
	return stateHash{}
}

func (k *comparison) hear(theirs notes) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.theirs[theirs.Node] = theirs
}

func (k *comparison) result() Comparison {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.found
}

// judgeHashes reports any difference, and fails this node only if a majority of the voters agrees on another state.
func (c *Cluster) judgeHashes() {
	members, k := c.members(), &c.comparison
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, own := range k.own {
		var differing []string
		heard, votes := 0, map[string]int{}
		for _, other := range members {
			theirs := k.theirs[other.ID]
			at := slices.IndexFunc(theirs.Hashes, func(hash stateHash) bool { return hash.Index == own.Index })
			// The bytes that are hashed follow the machine version, so they are the same in every release.
			if at < 0 {
				continue
			}
			if heard++; theirs.Hashes[at] != own {
				differing = append(differing, other.Name)
				if other.Voter {
					votes[theirs.Hashes[at].Hash]++
				}
			}
		}
		if heard > 0 && own.Index > k.found.StateIndex {
			k.found.StateIndex, k.found.StateHash = own.Index, own.Hash
		}
		if len(differing) == 0 {
			if heard == len(members)-1 && own.Index > k.differedAt {
				k.found.StateMismatch = ""
			}
			continue
		}
		mismatch := fmt.Sprintf("its state at entry %d differs from that of %s", own.Index, strings.Join(differing, " and "))
		if own.Index > k.differedAt {
			k.differedAt, k.found.StateMismatch = own.Index, mismatch
			c.metrics.mismatches.Inc()
			c.logger.Error("state mismatch between nodes", "index", own.Index, "hash", own.Hash, "differing", differing)
		}
		for _, count := range votes {
			if count >= majorityOf(len(votersOf(members))) {
				c.fail(&snapshots.DamageError{Path: c.folder.path, Cause: fmt.Errorf("%s, a majority", mismatch)})
			}
		}
	}
	maps.DeleteFunc(k.theirs, func(id string, _ notes) bool {
		_, isMember := findMember(members, id)
		return !isMember
	})
}
