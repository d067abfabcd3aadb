package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// TransferLeadership moves leadership to the named voter, or with "" to the most advanced one. Any node may be asked.
func (c *Cluster) TransferLeadership(ctx context.Context, name string) error {
	_, err := askLeader(ctx, c, callTransfer, name, c.handOver)
	return err
}

// StepDown hands leadership over before a shutdown. It does nothing on a follower, or on the only voter.
func (c *Cluster) StepDown(ctx context.Context) error {
	if c.leader().id != c.NodeID() || len(votersOf(c.members())) == 1 {
		return nil
	}
	_, err := c.handOver(ctx, "")
	return err
}

// handOver runs on the leader, and returns once it has heard from its successor.
func (c *Cluster) handOver(ctx context.Context, name string) (nothing, error) {
	if c.leader().id != c.NodeID() {
		return nothing{}, errNotLeader
	}
	if name == c.Name() {
		return nothing{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.leaseLimit())
	defer cancel()
	// The library gives a transfer one election timeout, which a busy successor can miss. Writes wait during each attempt.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		successor, err := c.successor(ctx, name)
		if err != nil {
			return nothing{}, err
		}
		before := c.leader()
		err = await(ctx, c.raft.Load().LeadershipTransferToServer(raft.ServerID(successor.ID), successor.record()))
		// The library reports only that this node has stopped leading, and may do so a moment early.
		for (c.leader().id == "" || err == nil && c.leader() == before) && pause(ctx, time.Millisecond) {
		}
		leader := c.leader().id
		if leader == successor.ID || name == "" && leader != "" && leader != c.NodeID() {
			return nothing{}, nil
		}
		if leader != c.NodeID() || attempt == attempts || !pause(ctx, tick) {
			return nothing{}, fmt.Errorf("%s did not take over (%w): try again", successor.Name, cmp.Or(err, errors.New("it lost the election")))
		}
		// A successor that was only slow may have taken over meanwhile.
		if leader := c.leader().id; leader == successor.ID {
			return nothing{}, nil
		}
	}
}

// successor checks what the library does not: that the node may vote, and is up and caught up.
func (c *Cluster) successor(ctx context.Context, name string) (member, error) {
	members := c.members()
	if name != "" {
		if members = namesakes(members, member{Name: name}); len(members) == 0 {
			return member{}, fmt.Errorf("no node is named %q", name)
		} else if len(votersOf(members)) == 0 {
			return member{}, fmt.Errorf("%s has no vote, so it cannot lead", name)
		}
	}
	candidates := slices.DeleteFunc(votersOf(members), func(voter member) bool { return voter.ID == c.NodeID() })
	var best description
	for _, answer := range askAll(ctx, c.silenceLimit(), candidates, c.describeMember) {
		if answer.result.Healthy && answer.result.Applied >= best.Applied {
			best = answer.result
		}
	}
	switch {
	case best.Healthy:
		return best.Member, nil
	case name != "":
		return member{}, fmt.Errorf("%s is down or has not caught up, so it cannot lead", name)
	}
	return member{}, errors.New("no other voter is up and caught up")
}
