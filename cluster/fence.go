package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// fence is the part of a node's identity that keeps it out of its generation, also over restarts.
type fence struct {
	// Fenced stops all Raft traffic, and so everything that a client could see.
	Fenced bool `json:"fenced,omitempty"`
	// Pledge is the generation that a forced promotion has asked this node to wait for.
	Pledge uint64 `json:"pledge,omitempty"`
	// Superseded is a later generation that is known to exist.
	Superseded uint64 `json:"superseded,omitempty"`
}

func (c *Cluster) fenced() error {
	switch own := c.folder.identity(); {
	case !own.Fenced:
		return nil
	case own.Superseded != 0:
		return fmt.Errorf("this node is fenced, since generation %d has taken over. It rejoins once it reaches that generation's leader", own.Superseded)
	case own.Pledge != 0:
		return errors.New("this node is fenced for a forced promotion that has not finished")
	}
	return errors.New("this node was fenced by `raftbus geo fence`. It rejoins once it meets a promoted region")
}

// changeFence stores what change makes of the identity. A node that cannot store it stops.
func (c *Cluster) changeFence(change func(next *identity) error) error {
	c.regions.fencing.Lock()
	defer c.regions.fencing.Unlock()
	if err := c.Live(); err != nil {
		return err
	}
	own := c.folder.identity()
	next := *own
	if err := change(&next); err != nil || next.fence == own.fence && next.Generation == own.Generation {
		return err
	}
	if err := c.folder.save(next); err != nil {
		c.fail(err)
		return err
	}
	c.regions.hold.progress.raise()
	return nil
}

func (c *Cluster) enterGeneration(next *identity, generation uint64, origin history) {
	next.Generation, next.History, next.fence = generation, origin, fence{}
	// An append that the old leader sent in vain may have released indexes that the new one uses anew.
	c.regions.hold.released.Store(min(c.regions.hold.released.Load(), c.raft.Load().CommitIndex()))
}

// supersede fences this node for a later generation, which was met at the address.
func (c *Cluster) supersede(generation uint64, address string) error {
	defer c.regions.superseded.raise()
	return c.changeFence(func(next *identity) error {
		if generation <= next.Generation || generation < next.Superseded {
			return nil
		}
		if generation > next.Superseded && generation != next.Pledge {
			c.logger.Warn("audit", "action", "fenced by a later generation", "target", next.Name, "generation", generation, "address", address)
		}
		next.Fenced, next.Superseded = true, generation
		c.regions.successor.Store(&address)
		return nil
	})
}

// fenceOrder comes from an operator, or with Superseded from a peer that has met a later generation.
type fenceOrder struct {
	Lift       bool   `json:"lift"`
	Superseded uint64 `json:"superseded"`
	Successor  string `json:"successor"`
}

func (c *Cluster) obeyFence(ctx context.Context, order fenceOrder) (nothing, error) {
	if order.Superseded != 0 {
		return nothing{}, c.supersede(order.Superseded, order.Successor)
	}
	pledge := c.folder.identity().Pledge
	if order.Lift && pledge != 0 {
		if err := c.checkNobodyTookOver(ctx); err != nil {
			return nothing{}, err
		}
	}
	return nothing{}, c.changeFence(func(next *identity) error {
		if !order.Lift {
			c.logger.Warn("audit", "action", "fenced by an operator", "target", next.Name, "generation", next.Generation)
			next.Fenced = true
			return nil
		}
		switch {
		case !next.Fenced:
			return nil
		case next.Superseded != 0:
			return fmt.Errorf("generation %d has taken over", next.Superseded)
		case next.Pledge != pledge:
			return errors.New("a forced promotion has just begun")
		}
		c.logger.Warn("audit", "action", "fence lifted", "target", next.Name, "generation", next.Generation)
		next.fence = fence{}
		return nil
	})
}

// checkNobodyTookOver must hear from the whole region, this node included. One that took over unseen
// would return to supersede the old primary, and with it all that was acknowledged after the lift.
func (c *Cluster) checkNobodyTookOver(ctx context.Context) error {
	local, later := inRegion(c.members(), c.config.Region), c.Generation()+1
	for i, answer := range askAll(ctx, 2*c.silenceLimit(), local, c.reportOf) {
		if answer.err != nil {
			return fmt.Errorf("%s does not answer, and may have taken over. Start it, or repeat the forced promotion. "+
				"If it is lost for good, start this node with an empty data folder", local[i].Name)
		}
		if answer.result.Generation >= later || answer.result.End[0] >= later*termsPerGeneration {
			return fmt.Errorf("%s has begun to take over: repeat the forced promotion", local[i].Name)
		}
	}
	return nil
}

// FenceResult names the nodes that obeyed, and gives a line for each that did not.
type FenceResult struct {
	Done   []string `json:"done"`
	Missed []string `json:"missed"`
}

// Fence stops the primary that this node belongs to, until it meets a promoted region. It needs no
// quorum, and fails if the voters that it misses could still form one.
func (c *Cluster) Fence(ctx context.Context) (FenceResult, error) {
	if c.self().Replica {
		return FenceResult{}, fmt.Errorf("%s is a replica: name a node of the primary that is to stop, with --node", c.Name())
	}
	members := c.members()
	if !isRegional(members) {
		return FenceResult{}, errors.New("the cluster has no secondary region, so nothing could take its place")
	}
	result, missed := c.order(ctx, primaryOf(members), fenceOrder{})
	if len(votersOf(missed)) >= majorityOf(len(votersOf(members))) {
		return result, fmt.Errorf("%s is fenced, but a majority of the voters may still serve. Repeat this with --node for each: %s",
			strings.Join(result.Done, ", "), strings.Join(result.Missed, "; "))
	}
	return result, nil
}

// LiftFence undoes Fence, or a forced promotion that came to nothing, on the nodes that this one reaches.
func (c *Cluster) LiftFence(ctx context.Context) (FenceResult, error) {
	// Asking first lets a region that has taken over say so.
	askAll(ctx, 2*c.silenceLimit(), c.members(), c.describeMember)
	if _, err := c.obeyFence(ctx, fenceOrder{Lift: true}); err != nil {
		return FenceResult{}, fmt.Errorf("%s stays fenced: %w", c.Name(), err)
	}
	result, _ := c.order(ctx, c.members(), fenceOrder{Lift: true})
	return result, nil
}

func primaryOf(members []member) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.Replica && !m.Voter })
}

func (c *Cluster) order(ctx context.Context, targets []member, order fenceOrder) (result FenceResult, missed []member) {
	result = FenceResult{Done: []string{}, Missed: []string{}}
	for i, answer := range askAll(ctx, c.leaseLimit(), targets, func(ctx context.Context, target member) (nothing, error) {
		return callMember(ctx, c, target.ID, callFence, c.obeyFence, order)
	}) {
		if answer.err == nil {
			result.Done = append(result.Done, targets[i].Name)
		} else {
			result.Missed, missed = append(result.Missed, targets[i].Name+": "+answer.err.Error()), append(missed, targets[i])
		}
	}
	slices.Sort(result.Done)
	slices.Sort(result.Missed)
	return result, missed
}

// askOtherRegions keeps a primary that returns from serving before it has heard whether it was
// replaced. The handshakes are the question, and a region that cannot be reached is not waited for.
func (c *Cluster) askOtherRegions(ctx context.Context) {
	if members := c.members(); hasReplicas(members) {
		others := slices.DeleteFunc(members, func(m member) bool { return m.Region == c.config.Region })
		askAll(ctx, 2*c.silenceLimit(), others, c.describeMember)
	}
	c.regions.asked.Store(true)
	c.regions.hold.progress.raise()
}
