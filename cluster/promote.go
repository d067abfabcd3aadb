package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

// A planned promotion is one entry that names the region, and then single changes of membership.
// Each leaves an ordinary Raft cluster, and whichever node leads works out the next from the
// membership alone. It therefore loses nothing, and survives an interruption at any step.

// promotionWait is how long a caller waits for a promotion, which goes on without it.
const promotionWait = 25 * time.Second

// promoting is the region that is being given the votes, or empty.
func (c *Cluster) promoting() string { return readSetting(c, promotingKey, "") }

// promoted reports whether the region has all the votes, and the others only replicas.
func (c *Cluster) promoted(region string) bool {
	members := c.members()
	leader, known := findMember(members, c.leader().id)
	misplaced := func(m member) bool { return m.Replica != (m.Region != region) || m.Replica && m.Voter }
	return known && leader.Region == region && c.promoting() == "" && !slices.ContainsFunc(members, misplaced)
}

// Promote makes a secondary region the primary, and the primary its secondary, with no loss. Any node may be asked.
func (c *Cluster) Promote(ctx context.Context, region string) error {
	if err := errors.Join(c.fenced(), checkRegion(c.members(), region)); err != nil {
		return err
	}
	// A node that is behind may not know of a promotion of another region that has begun.
	if c.promoted(region) {
		if err := c.Barrier(ctx); err != nil || c.promoted(region) {
			return err
		}
	}
	members := c.members()
	if c.promoting() == "" && spansRegions(votersOf(members)) {
		return errors.New("the voters are spread over several regions, which fail over by themselves. A promotion would put all votes in one, and could not be reversed")
	}
	target, healthy := inRegion(members, region), 0
	for _, answer := range askAll(ctx, 2*c.silenceLimit(), target, c.describeMember) {
		if answer.result.Healthy && answer.result.Generation == c.Generation() {
			healthy++
		}
	}
	if needed := majorityByName(target); healthy < needed {
		return fmt.Errorf("%d nodes of %s are up and caught up with the primary, and a planned promotion needs %d. "+
			"If the primary is lost, send `raftbus geo promote %[2]s --force` to a node of %[2]s", healthy, region, needed)
	}
	if err := tellLeader(ctx, c, callPromote, c.commitPromotion, region); err != nil {
		return err
	}
	return c.awaitPromotion(ctx, region)
}

func checkRegion(members []member, region string) error {
	var named []string
	for _, m := range members {
		if m.Region != "" {
			named = append(named, strconv.Quote(m.Region))
		}
	}
	switch {
	case len(named) == 0:
		return errors.New("no node has a region: start the nodes with --region NAME")
	case region == "" || len(inRegion(members, region)) == 0:
		return fmt.Errorf("no node is in a region %.100q. The regions are %s", region, strings.Join(distinct(named), ", "))
	}
	return nil
}

func (c *Cluster) awaitPromotion(ctx context.Context, region string) error {
	ctx, cancel := context.WithTimeout(ctx, promotionWait)
	defer cancel()
	done := func() bool { return c.promoted(region) && (c.config.Region != region || c.Serving() == nil) }
	if !pollUntil(ctx, func() bool { return done() && c.Barrier(ctx) == nil && done() }) {
		return fmt.Errorf("the promotion of %s has begun and not finished. It goes on by itself while a majority of that region is up: see `raftbus geo status`", region)
	}
	return nil
}

func (c *Cluster) commitPromotion(ctx context.Context, region string) (nothing, error) {
	return nothing{}, c.commitAlone(ctx, unnumbered(nil, &fsm.SetClusterValue{Key: promotingKey, Value: encodeSetting(c.ID(), c.Generation(), region)}))
}

func (c *Cluster) keepPromoting(ctx context.Context) {
	for nextBeat(ctx, tick/2) {
		if c.office.Load() == nil || c.promoting() == "" || c.fenced() != nil {
			continue
		}
		if err := c.advancePromotion(ctx); err != nil && ctx.Err() == nil {
			c.throttle.warn("the promotion of a region is not finished yet", "reason", err)
		}
	}
}

// advancePromotion runs on the leader, and takes every step that it can.
func (c *Cluster) advancePromotion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*c.leaseLimit())
	defer cancel()
	consensus := c.raft.Load()
	before := consensus.LastIndex()
	// Until it has applied an entry of its own term, a leader may be looking at a promotion that is long over.
	if err := await(ctx, consensus.Barrier(c.leaseLimit())); err != nil {
		return err
	}
	region := c.promoting()
	if region == "" {
		return nil
	}
	ready, err := c.awaitStored(ctx, region, before+1)
	if err != nil {
		return err
	}
	c.admitting.Lock()
	defer c.admitting.Unlock()
	for c.promoting() == region {
		step := c.nextStep(ctx, region, ready)
		if step == nil {
			break
		}
		if err := step(); err != nil || c.leader().id != c.NodeID() {
			return err
		}
	}
	if c.promoting() != region {
		return nil
	}
	finish := &fsm.SetClusterValue{Key: promotingKey, Conditional: true, Expect: encodeSetting(c.ID(), c.Generation(), region)}
	if err = c.commitAlone(ctx, unnumbered(nil, finish)); err == nil {
		c.logger.Info("audit", "action", "region promoted", "target", region, "generation", c.Generation())
	}
	return err
}

// awaitStored returns the region's members that store a new entry within a short time, which must be a majority.
func (c *Cluster) awaitStored(ctx context.Context, region string, index uint64) (ready []member, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.silenceLimit())
	defer cancel()
	target, term := inRegion(c.members(), region), c.leader().term
	pollUntil(ctx, func() bool {
		ready = slices.DeleteFunc(slices.Clone(target), func(m member) bool {
			// A newcomer with a vote would no longer ask for the member of its name to be removed.
			return m.ID != c.NodeID() && (len(namesakes(target, m)) > 0 && !m.Voter || c.transport.Stored(raft.ServerID(m.ID), term) < index)
		})
		return len(ready) == len(target)
	})
	if needed := majorityByName(target); len(ready) < needed {
		return nil, fmt.Errorf("%d nodes of %s keep up, and it takes %d", len(ready), region, needed)
	}
	return ready, nil
}

// nextStep is nil when the membership is as it should be.
//
// The region gains all its votes before the others lose any. The leader goes last, so that the
// region holds a majority of the votes by then, and elects its successor without crossing the link.
func (c *Cluster) nextStep(ctx context.Context, region string, ready []member) func() error {
	consensus, members, timeout := c.raft.Load(), c.members(), c.leaseLimit()
	for _, m := range inRegion(members, region) {
		if _, keepsUp := findMember(ready, m.ID); keepsUp && !m.Voter {
			m.Replica = false
			return func() error {
				c.logger.Info("giving a vote to a member of the promoted region", "member", m.Name)
				return await(ctx, consensus.AddVoter(raft.ServerID(m.ID), m.record(), 0, timeout))
			}
		}
	}
	for _, m := range members {
		// A node of the region that is down asks for its vote when it returns.
		if m.Region == region && m.Replica || m.Region != region && m.ID != c.NodeID() && (!m.Replica || m.Voter) {
			return func() error { return c.assignRole(ctx, m, m.Region != region) }
		}
	}
	own, _ := findMember(members, c.NodeID())
	if own.Region == region {
		return nil
	}
	return func() error {
		successor, _ := findMember(members, ready[0].ID)
		if await(ctx, consensus.LeadershipTransferToServer(raft.ServerID(successor.ID), successor.record())) == nil || consensus.State() != raft.Leader {
			return nil
		}
		// Over a long link a transfer runs out of time. Giving up the vote leads to an ordinary election.
		return c.assignRole(ctx, own, true)
	}
}

// assignRole marks a replica before it takes the vote away, or the member would ask for it back.
func (c *Cluster) assignRole(ctx context.Context, m member, replica bool) error {
	consensus, id := c.raft.Load(), raft.ServerID(m.ID)
	if m.Replica != replica {
		m.Replica = replica
		// For a voter this changes only the record.
		if err := await(ctx, consensus.AddNonvoter(id, m.record(), 0, c.leaseLimit())); err != nil {
			return err
		}
	}
	if !replica || !m.Voter {
		return nil
	}
	c.logger.Info("taking a vote from a member that becomes a replica", "member", m.Name)
	return await(ctx, consensus.DemoteVoter(id, 0, c.leaseLimit()))
}
