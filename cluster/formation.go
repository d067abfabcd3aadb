package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/fsm"
)

// waitingError says what a node still needs before it can form or join a cluster.
type waitingError struct{ error }

func waiting(format string, values ...any) error { return waitingError{fmt.Errorf(format, values...)} }

// founding is how a cluster began: its first members, and the highest machine version that all of them supported.
type founding struct {
	members []member
	version uint32
}

// survey asks every known address who is there. It returns the nodes found, this one included,
// sorted by id, and an error for each --join address that did not answer.
func (c *Cluster) survey(ctx context.Context) (found []description, silent []error) {
	addresses := c.seeds()
	if c.port.gossip != nil {
		addresses = append(addresses, c.port.gossip.Addresses()...)
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(address string) bool { return address == c.port.address })
	found = []description{c.describe()}
	for i, answer := range askAll(ctx, 2*c.silenceLimit(), addresses, c.describeAddress) {
		if answer.err == nil {
			found = append(found, answer.result)
			continue
		}
		if errors.Is(answer.err, peer.ErrWrongSecret) || errors.Is(answer.err, peer.ErrRefused) {
			c.throttle.warn("cannot talk to the node at "+addresses[i], "error", answer.err)
		}
		if slices.Contains(c.config.Join, addresses[i]) {
			silent = append(silent, answer.err)
		}
	}
	slices.SortStableFunc(found, func(a, b description) int { return cmp.Compare(a.Member.ID, b.Member.ID) })
	return slices.CompactFunc(found, func(a, b description) bool { return a.Member.ID == b.Member.ID }), silent
}

// form makes one attempt to join a cluster that exists, or to found one. It returns a waitingError if it is too early for either.
//
// The node with the lowest id founds the cluster, once all the others propose the same members as
// it does. They then find a formed cluster with themselves among its founders. Each node takes one
// cluster id for good, so no node is ever a founder of two.
func (c *Cluster) form(ctx context.Context) error {
	found, silent := c.survey(ctx)
	formed := slices.DeleteFunc(slices.Clone(found), func(node description) bool { return node.Cluster == "" })
	if len(formed) > 0 {
		return c.joinFormed(formed)
	}
	candidates, err := c.candidates(found, silent)
	var proposal []string
	var founders []member
	for _, node := range candidates {
		node.Member.Voter = true
		proposal, founders = append(proposal, node.Member.ID), append(founders, node.Member)
	}
	c.standing.propose(proposal)
	if err != nil {
		return err
	}
	if founders[0].ID != c.NodeID() {
		return waiting("waiting for %s to form the cluster", founders[0].Name)
	}
	for _, node := range candidates[1:] {
		if !slices.Equal(node.Proposal, proposal) {
			return waiting("waiting for %s to find the same nodes", node.Member.Name)
		}
	}
	oldest := slices.MinFunc(candidates, func(a, b description) int { return cmp.Compare(a.MachineVersion, b.MachineVersion) })
	return c.enter(description{Cluster: newID(), Generation: 1}, founding{founders, oldest.MachineVersion})
}

// candidates are the nodes to found a cluster with, if they are exactly as expected.
func (c *Cluster) candidates(found []description, silent []error) ([]description, error) {
	if !c.describe().MayForm {
		return nil, waiting("waiting for a formed cluster at a --join address, since this node never forms one")
	}
	// A node that a cluster grew from needs no --join. With a new disk it knows of that cluster only by its leader's calls.
	if c.port.network != nil && c.config.Expect == 1 && (time.Since(c.port.opened) < 2*c.config.ElectionTimeout || c.port.caller.Load() != nil) {
		return nil, waiting("waiting to hear whether a cluster has a member at this address")
	}
	if len(silent) > 0 {
		return nil, waiting("waiting for every --join address to answer: %w", silent[0])
	}
	candidates := slices.DeleteFunc(found, func(node description) bool { return !node.MayForm })
	var names []string
	for _, node := range candidates {
		if node.Expect != c.config.Expect {
			return nil, waiting("%s has --expect %d and this node has %d: make them equal", node.Member.Name, node.Expect, c.config.Expect)
		}
		if slices.Contains(names, node.Member.Name) {
			return nil, waiting("two nodes are named %s: give each its own --name", node.Member.Name)
		}
		names = append(names, node.Member.Name)
	}
	if slices.Sort(names); len(names) != c.config.Expect {
		return nil, waiting("waiting for exactly %d empty nodes (--expect), and found %d: %s", c.config.Expect, len(names), strings.Join(names, ", "))
	}
	return candidates, nil
}

func (c *Cluster) joinFormed(formed []description) error {
	newest := slices.MaxFunc(formed, func(a, b description) int { return cmp.Compare(a.Generation, b.Generation) })
	var origin founding
	for _, node := range formed {
		if node.Cluster != newest.Cluster {
			return waiting("%s is in cluster %s, but %s is in cluster %s: correct --join",
				node.Member.Address, node.Cluster, newest.Member.Address, newest.Cluster)
		}
		if node.Generation == newest.Generation && node.History != newest.History {
			return waiting("%s and %s come from separate recoveries or forced promotions: stop the side that is not to be kept",
				node.Member.Address, newest.Member.Address)
		}
		if _, isFounder := findMember(node.Founders, c.NodeID()); isFounder {
			origin = founding{node.Founders, node.FoundingVersion}
		}
	}
	return c.enter(newest, origin)
}

// enter binds the data folder to the cluster of a node, for good. A founder writes the start of its log; any other node is sent it.
func (c *Cluster) enter(like description, origin founding) error {
	isFounder := len(origin.members) > 0
	if isFounder {
		if err := c.startLog(origin); err != nil {
			return err
		}
	}
	next := *c.folder.identity()
	next.Cluster, next.Generation, next.History = like.Cluster, like.Generation, like.History
	next.Founders, next.FoundingVersion, next.MachineVersion = origin.members, origin.version, origin.version
	if err := c.folder.save(next); err != nil {
		return err
	}
	c.standing.propose(nil)
	c.logger.Info("entered the cluster", "cluster", like.Cluster, "founder", isFounder)
	return c.startRaft()
}

// startLog writes the first membership, and then the entry that raises the machine to the founding
// version. Every founder writes the same two before it can vote. So whichever of them comes to lead,
// and whenever another dies, the version is in force before the first command of any client.
func (c *Cluster) startLog(origin founding) error {
	var first raft.Configuration
	for _, founder := range origin.members {
		first.Servers = append(first.Servers, raft.Server{ID: raft.ServerID(founder.ID), Address: founder.record()})
	}
	if err := raft.BootstrapCluster(c.raftConfig(), c.log, c.log, c.snapshots, c.transport, first); err != nil {
		return err
	}
	if origin.version <= 1 {
		return nil
	}
	// The library's own entry has index 1 and term 1, which no leader ever has. A stamp of zero leaves the clock unset.
	raise := fsm.SealEntry(0, unnumbered(nil, &fsm.RaiseVersion{To: origin.version}))
	return c.log.StoreLog(&raft.Log{Index: 2, Term: 1, Type: raft.LogCommand, Data: raise})
}
