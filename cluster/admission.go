package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

var errNotLeader = errors.New("that node is no longer the leader")

// admission is a node's request to be a member, as described.
type admission struct {
	Member member `json:"member"`
	// CaughtUp means that the node has applied an entry of its own, and is keeping up.
	CaughtUp bool `json:"caughtUp"`
	// MachineVersion is the highest that the node supports. The first release leaves it out.
	MachineVersion uint32 `json:"machineVersion,omitempty"`
}

// keepMembership forms or joins the cluster, and then keeps this node's record in it right.
func (c *Cluster) keepMembership(ctx context.Context) {
	// Nodes that start together find each other quickly, and one that waits for long costs little.
	const shortest, longest, complainAfter = 30 * time.Millisecond, time.Second, 5 * time.Second
	settled := time.Now()
	for {
		var err error
		if c.ID() == "" {
			err = c.form(ctx)
			if _, early := errors.AsType[waitingError](err); err != nil && !early {
				c.fail(err)
				return
			}
		} else if err = c.seekAdmission(ctx); isRemote(err, ErrRemoved) {
			c.fail(ErrRemoved)
			return
		}
		c.standing.setObstacle(err)
		c.transport.Retain(c.servers)
		unsettled := time.Since(settled)
		wait := min(shortest+unsettled/10, longest)
		if err == nil && c.Ready() == nil {
			settled, wait = time.Now(), 2*tick
		} else if err != nil && unsettled > complainAfter && ctx.Err() == nil {
			c.throttle.warn("this node is not a full member", "reason", err)
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// seekAdmission asks the leader for whatever this node's record lacks.
func (c *Cluster) seekAdmission(ctx context.Context) error {
	request := admission{Member: c.self(), CaughtUp: c.Ready() == nil, MachineVersion: fsm.SupportedVersion}
	members, leader := c.members(), c.leader().id
	listed, isMember := findMember(members, c.NodeID())
	if leader == "" {
		// Nobody is sending this node the log. It may be new, replaced, or known by an old address.
		if leader = c.findLeader(ctx); leader == "" {
			return errors.New("no leader is known: a majority of the voters must be up and connected")
		}
	} else if isMember && listed == request.Member {
		unfinished := !listed.Voter && (!listed.Replica || len(namesakes(members, listed)) > 0)
		if !unfinished || !request.CaughtUp {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.leaseLimit())
	defer cancel()
	var err error
	if leader == c.NodeID() {
		_, err = c.admit(ctx, request)
	} else {
		_, err = callNode[nothing](ctx, c, leader, callAdmit, request)
	}
	return err
}

// findLeader asks around. The handshakes also tell each side the other's present address.
func (c *Cluster) findLeader(ctx context.Context) (leader string) {
	found, _ := c.survey(ctx)
	for _, node := range found {
		switch {
		case node.Cluster != c.ID() || node.Leader == "":
		case node.Leader == node.Member.ID:
			return node.Leader
		default:
			leader = node.Leader
			c.port.learned.LoadOrStore(leader, node.LeaderAddress)
		}
	}
	return leader
}

// admit runs on the leader. A new node gets the log but no vote. Once it has caught up it takes the
// place of any dead member of the same name, and unless it is a replica it becomes a voter.
func (c *Cluster) admit(ctx context.Context, request admission) (nothing, error) {
	if !c.admitting.TryLock() {
		return nothing{}, errors.New("another change of membership is under way")
	}
	defer c.admitting.Unlock()
	if c.leader().id != c.NodeID() {
		return nothing{}, errNotLeader
	}
	consensus, members, node := c.raft.Load(), c.members(), request.Member
	listed, isMember := findMember(members, node.ID)
	if isMember {
		node.Replica, node.Voter = listed.Replica, listed.Voter
	} else if err := c.checkNotRemoved(ctx, node); err != nil {
		return nothing{}, err
	}
	// The handshake asked this too, but an upgrade may have been finalized since. For a new
	// node, checkNotRemoved has waited for every entry that an earlier leader left in the log.
	if inForce := c.folder.identity().version(); max(request.MachineVersion, 1) < inForce {
		return nothing{}, fmt.Errorf("the cluster is at machine version %d, which %s does not support: run a newer release of raftbus there", inForce, node.Name)
	}
	if !isMember {
		node.Replica = c.inheritedRole(members, node)
	}
	caughtUp := isMember && request.CaughtUp
	if !listed.Voter {
		if err := c.displace(ctx, namesakes(members, node), caughtUp); err != nil {
			return nothing{}, err
		}
	}
	id, timeout := raft.ServerID(node.ID), c.leaseLimit()
	switch {
	case caughtUp && !node.Voter && !node.Replica:
		c.logger.Info("giving a vote to a member that has caught up", "member", node.Name)
		return nothing{}, await(ctx, consensus.AddVoter(id, node.record(), 0, timeout))
	case node != listed:
		// For a voter this changes only the record.
		c.logger.Info("recording a member", "member", node.Name, "address", node.Address, "new", !isMember)
		return nothing{}, await(ctx, consensus.AddNonvoter(id, node.record(), 0, timeout))
	}
	return nothing{}, nil
}

// displace removes the members whose name a newcomer has taken, provided that they are gone.
// A voter or a replica keeps its place until the newcomer is ready to fill it.
func (c *Cluster) displace(ctx context.Context, earlier []member, caughtUp bool) error {
	for i, answer := range askAll(ctx, c.leaseLimit(), earlier, c.describeMember) {
		if answer.err == nil {
			return fmt.Errorf("the name %s belongs to a live member at %s: give this node its own --name", earlier[i].Name, answer.result.Member.Address)
		}
	}
	for _, dead := range earlier {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if (dead.Voter || dead.Replica) && !caughtUp {
			continue
		}
		c.logger.Info("removing a dead member, whose name a new node has taken", "member", dead.Name, "id", dead.ID)
		if err := await(ctx, c.raft.Load().RemoveServer(raft.ServerID(dead.ID), 0, c.leaseLimit())); err != nil {
			return err
		}
	}
	return nil
}

// changeMembership waits for its turn, and runs change if this node still leads.
func (c *Cluster) changeMembership(ctx context.Context, change func() error) error {
	if !pollUntil(ctx, c.admitting.TryLock) {
		return errors.New("another change of membership is under way")
	}
	defer c.admitting.Unlock()
	if c.leader().id != c.NodeID() {
		return errNotLeader
	}
	return change()
}
