package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

const (
	callRemove  = "remove"
	callDismiss = "dismiss-clients"

	// dismissLimit is how long a node that is being removed may take to drain.
	dismissLimit = 10 * time.Second
)

// ErrRemoved stops a node that an operator has removed. It crosses the network as its text, which must never change.
var ErrRemoved = errors.New("this node was removed from its cluster: to add it again, start it with an empty data folder")

// tombstone is the cluster value that keeps a removed node from asking its way back in.
func tombstone(node string) string { return "removed/" + node }

// OnRemoval sets how this node sends its clients away, while it is still a member and can finish their work.
func (c *Cluster) OnRemoval(dismiss func(context.Context)) { c.dismiss.Store(&dismiss) }

func (c *Cluster) dismissClients(ctx context.Context, _ nothing) (nothing, error) {
	ctx, cancel := context.WithTimeout(ctx, dismissLimit)
	defer cancel()
	if dismiss := c.dismiss.Load(); dismiss != nil {
		(*dismiss)(ctx)
	}
	return nothing{}, nil
}

// RemoveNode takes the member with that name or id out for good, unless too few healthy voters
// would be left. If it is running, it drains and then stops with ErrRemoved. Any node may be asked.
func (c *Cluster) RemoveNode(ctx context.Context, name string) error {
	_, err := askLeader(ctx, c, callRemove, name, c.remove)
	return err
}

// remove runs on the leader, which leaves its own removal to its successor.
func (c *Cluster) remove(ctx context.Context, name string) (nothing, error) {
	var node member
	err := c.changeMembership(ctx, func() (err error) {
		if node, err = c.memberCalled(name); err != nil {
			return err
		}
		if err := c.checkQuorumWithout(ctx, node); err != nil || node.ID == c.NodeID() {
			return err
		}
		return c.expel(ctx, node)
	})
	if err != nil || node.ID != c.NodeID() {
		return nothing{}, err
	}
	if _, err := c.handOver(ctx, ""); err != nil {
		return nothing{}, err
	}
	return askLeader(ctx, c, callRemove, node.ID, c.remove)
}

func (c *Cluster) memberCalled(name string) (member, error) {
	var names, ids []string
	var found member
	for _, node := range c.members() {
		if names = append(names, node.Name); node.Name == name || node.ID == name {
			found, ids = node, append(ids, node.ID)
		}
	}
	if slices.Sort(names); len(ids) == 0 {
		return found, fmt.Errorf("no node is named %.100q: the members are %s", name, strings.Join(names, ", "))
	} else if len(ids) > 1 {
		return found, fmt.Errorf("%d members are named %s: give one of the ids %s", len(ids), name, strings.Join(ids, ", "))
	}
	return found, nil
}

func (c *Cluster) checkQuorumWithout(ctx context.Context, node member) error {
	rest := slices.DeleteFunc(c.members(), func(other member) bool { return other.ID == node.ID })
	if node.Voter {
		if rest = votersOf(rest); len(rest) == 0 {
			return fmt.Errorf("%s is the only voter, so removing it would end the cluster", node.Name)
		}
		return c.checkMajority(ctx, node, rest, "voters")
	}
	// At a maximum lag of 0, every write waits for a majority of each secondary too.
	if !node.Replica || c.maxLag() != 0 {
		return nil
	}
	if !hasReplicas(rest) {
		return fmt.Errorf("%s is the last replica, and at a maximum lag of 0 every write would wait for ever: first run `raftbus geo set --max-lag none`", node.Name)
	}
	if rest = inRegion(rest, node.Region); len(rest) == 0 {
		return nil
	}
	return c.checkMajority(ctx, node, rest, "nodes of its region")
}

func (c *Cluster) checkMajority(ctx context.Context, node member, rest []member, kind string) error {
	var down []string
	for i, answer := range askAll(ctx, c.leaseLimit(), rest, c.describeMember) {
		if !answer.result.Healthy {
			down = append(down, rest[i].Name)
		}
	}
	if healthy, needed := len(rest)-len(down), majorityOf(len(rest)); healthy < needed {
		return fmt.Errorf("removing %s would break the quorum: %d of the %d %s left would be healthy, and %d must be. First start or remove %s",
			node.Name, healthy, len(rest), kind, needed, strings.Join(down, ", "))
	}
	return nil
}

func (c *Cluster) expel(ctx context.Context, node member) error {
	// A node that is down has no clients to send away.
	_, dismissErr := callNode[nothing](ctx, c, node.ID, callDismiss, nothing{})
	// Draining takes time, in which another voter may have failed.
	err := c.checkQuorumWithout(ctx, node)
	if err == nil {
		err = c.commit(ctx, &fsm.SetClusterValue{Key: tombstone(node.ID), Value: []byte(node.Name)})
	}
	if err == nil {
		c.logger.Info("removing a member, as an operator has asked", "member", node.Name, "id", node.ID)
		err = await(ctx, c.raft.Load().RemoveServer(raft.ServerID(node.ID), 0, c.leaseLimit()))
	}
	if err != nil && dismissErr == nil {
		return fmt.Errorf("%w. %s has stopped serving clients: remove it again, or restart it", err, node.Name)
	}
	return err
}

// checkNotRemoved runs on the leader, for a node that is not a member. A tombstone means nothing
// for one that still is, since its removal did not finish.
func (c *Cluster) checkNotRemoved(ctx context.Context, node member) (err error) {
	// A new leader may not have applied the tombstone yet.
	if err := await(ctx, c.raft.Load().Barrier(c.leaseLimit())); err != nil {
		return err
	}
	c.View(func(machine *fsm.Machine) {
		if machine.ClusterValue(tombstone(node.ID)) != nil {
			err = ErrRemoved
		}
	})
	return err
}
