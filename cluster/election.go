package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
)

// suspicion asks a voter whether it, too, has lost a term's leader.
type suspicion struct {
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
}

// testimony agrees that the leader is gone, and says how good a successor the witness would be.
type testimony struct {
	LastTerm  uint64 `json:"lastTerm"`
	LastIndex uint64 `json:"lastIndex"`
}

// electEarly replaces a leader whose process has died, without waiting for the election timeout.
// A leader that is frozen or cut off refuses no connection, and is left to the timeout.
//
// Standing skips the pre-vote, so one confused follower could depose a healthy leader. A majority
// must therefore agree first. They stand in turn, the longest log first, so that the vote does not split.
func (c *Cluster) electEarly(ctx context.Context, lost leadership) {
	voters := votersOf(c.members())
	if _, votes := findMember(voters, c.NodeID()); !votes {
		return
	}
	doubt := suspicion{Leader: lost.id, Term: lost.term}
	probing, cancel := context.WithTimeout(ctx, c.config.ElectionTimeout)
	defer cancel()
	own, err := c.witness(probing, doubt)
	if err != nil {
		return
	}
	others := slices.DeleteFunc(slices.Clone(voters), func(voter member) bool { return voter.ID == lost.id || voter.ID == c.NodeID() })
	agreed, rank := 1, 0
	for i, answer := range askAll(ctx, c.config.ElectionTimeout, others, func(ctx context.Context, voter member) (testimony, error) {
		return callNode[testimony](ctx, c, voter.ID, callLeaderLost, doubt)
	}) {
		if answer.err != nil {
			continue
		}
		agreed++
		order := slices.Compare([]uint64{answer.result.LastTerm, answer.result.LastIndex}, []uint64{own.LastTerm, own.LastIndex})
		if order > 0 || (order == 0 && others[i].ID < c.NodeID()) {
			rank++
		}
	}
	if agreed < majorityOf(len(voters)) || !pause(ctx, time.Duration(rank)*c.config.ElectionTimeout/3) {
		return
	}
	voted, err := c.log.LastVoteTerm()
	if err == nil && voted <= lost.term && c.raft.Load().State() == raft.Follower && c.leader() == lost {
		c.logger.Info("standing for election, since the leader's process has gone", "term", lost.term+1)
		c.transport.Stand()
	}
}

// witness fails unless this node also finds that the leader of that term has gone.
func (c *Cluster) witness(ctx context.Context, doubt suspicion) (testimony, error) {
	current := c.leader()
	if current.term != doubt.Term || (current.id != doubt.Leader && current.id != "") {
		return testimony{}, fmt.Errorf("this node is in term %d", current.term)
	}
	if addresses := c.addressesOf(doubt.Leader); len(addresses) == 0 || !refusesConnections(ctx, addresses[0]) {
		return testimony{}, errors.New("the leader may be alive")
	}
	c.transport.Settle(ctx)
	var last raft.Log
	if _, index := c.log.Bounds(); c.log.GetLog(index, &last) != nil {
		// Snapshots have taken the whole log, so this node goes last.
		return testimony{}, nil
	}
	return testimony{LastTerm: last.Term, LastIndex: last.Index}, nil
}

// refusesConnections dials a few times, since a dying process often accepts or resets the first.
func refusesConnections(ctx context.Context, address string) bool {
	for attempt := range 5 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		} else if err == nil {
			_ = conn.Close()
		}
		if !pause(ctx, time.Millisecond<<attempt) {
			break
		}
	}
	return false
}
