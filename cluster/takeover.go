package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"raftbus/fsm"
)

// A forced promotion starts a new generation from the secondary's most advanced log.
//
//  1. A majority of the region pledges itself to one new generation number, and so stops taking
//     entries. A node pledges a number once, so two attempts share one only if a node was wiped
//     between them. Their histories then differ, and they refuse each other.
//  2. The node with the most advanced log appends a membership in which it alone votes, and the
//     commands that void locks and move sequence numbers. It enters the generation, and leads.
//  3. The others meet it and follow (fence.go). It gives them their votes as in a planned
//     promotion, and until then it is a replica, so that nothing is acknowledged from one disk.

// termsPerGeneration keeps the terms of a generation clear of those that the one before may go on to use.
const termsPerGeneration = 1_000_000

// ForcePromotion makes this node's region the primary without the present one. What the region lacks is lost to it.
func (c *Cluster) ForcePromotion(ctx context.Context, region string) error {
	members := c.members()
	if err := checkRegion(members, region); err != nil {
		return err
	}
	if c.config.Region != region {
		return fmt.Errorf("%s is not in %s: send a forced promotion to a node of that region, with --node", c.Name(), region)
	}
	local := inRegion(members, region)
	reports := answered(askAll(ctx, 2*c.silenceLimit(), local, c.reportOf))
	needed, highest, pledged, votes := majorityByName(local), uint64(0), uint64(0), 0
	for _, report := range reports {
		highest, pledged = max(highest, report.Highest), max(pledged, report.Pledge)
		if report.Member.Voter && !report.Fenced {
			votes++
		}
	}
	if at := slices.IndexFunc(reports, func(r regionReport) bool { return r.Leads && r.Generation >= pledged }); at >= 0 {
		if reports[at].Promoting == region || !spansRegions(votersOf(members)) {
			// This repeats a request that has taken effect.
			return c.awaitPromotion(ctx, region)
		}
		return fmt.Errorf("%s leads the cluster from %s, so there is nothing to force", reports[at].Member.Name, region)
	}
	if votes >= majorityOf(len(votersOf(members))) && highest <= c.Generation() {
		return fmt.Errorf("a majority of the voters is up in %s, and will elect a leader without a promotion", region)
	}
	if len(reports) < needed {
		return fmt.Errorf("%d nodes of %s answered, and it takes %d to be sure of the most advanced. Nothing was changed. "+
			"Start the others, or if they are lost, recover the cluster from one with `raftbus node recover`", len(reports), region, needed)
	}
	if err := c.electSuccessor(ctx, reports, needed, nextGeneration(members, region, highest)); err != nil {
		return fmt.Errorf("%w. Some nodes of %s are now fenced: repeat the command, or go back to the old primary with `raftbus geo fence --lift`", err, region)
	}
	return c.awaitPromotion(ctx, region)
}

// nextGeneration is the region's first number after highest. The regions take the numbers in turn, so two that
// take over unknown to each other never share one: their leaders would then overwrite each other's logs.
func nextGeneration(members []member, region string, highest uint64) uint64 {
	names := []string{region}
	for _, m := range members {
		names = append(names, m.Region)
	}
	names = distinct(names)
	for names[highest%uint64(len(names))] != region {
		highest++
	}
	return highest + 1
}

func (c *Cluster) electSuccessor(ctx context.Context, candidates []regionReport, needed int, generation uint64) error {
	// An operator who hangs up must not leave the region fenced and without a leader.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*c.leaseLimit())
	defer cancel()
	pledges := answered(askAll(ctx, 2*c.leaseLimit(), candidates, func(ctx context.Context, node regionReport) (regionReport, error) {
		return callMember(ctx, c, node.Member.ID, callPledge, c.pledge, generation)
	}))
	if len(pledges) < needed {
		return fmt.Errorf("%d nodes agreed to generation %d, and it takes %d", len(pledges), generation, needed)
	}
	best := slices.MaxFunc(pledges, func(a, b regionReport) int { return slices.Compare(a.End[:], b.End[:]) })
	if _, err := callMember(ctx, c, best.Member.ID, callTakeOver, c.takeOver, generation); err != nil {
		return fmt.Errorf("%s could not take over: %w", best.Member.Name, err)
	}
	return nil
}

// pledge fences this node, so that the end of the log which it reports is final.
func (c *Cluster) pledge(ctx context.Context, generation uint64) (regionReport, error) {
	err := c.changeFence(func(next *identity) error {
		if _, listed := findMember(c.members(), c.NodeID()); !listed {
			return errors.New("it has no copy of the log yet")
		}
		if highest := max(next.Generation, next.Pledge, next.Superseded); generation <= highest {
			return fmt.Errorf("it knows of generation %d", highest)
		}
		next.Fenced, next.Pledge = true, generation
		return nil
	})
	if err != nil {
		return regionReport{}, err
	}
	if c.transport.Settle(ctx); ctx.Err() != nil {
		return regionReport{}, ctx.Err()
	}
	return c.report(ctx, nothing{})
}

// takeOver changes the log before the identity. After a crash between the two the node is still
// fenced, and has the most advanced log for the next attempt.
func (c *Cluster) takeOver(ctx context.Context, generation uint64) (nothing, error) {
	var end logEnd
	err := c.changeFence(func(next *identity) (err error) {
		if !next.Fenced || next.Pledge != generation || next.Superseded >= generation {
			return errors.New("another promotion has overtaken this one")
		}
		if end, err = c.logEnd(); err != nil {
			return err
		}
		term := max(c.leader().term+1, generation*termsPerGeneration)
		err = c.transport.Impose(ctx, end[0],
			&raft.Log{Index: end[1] + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(c.soleVoter())},
			&raft.Log{Index: end[1] + 2, Term: term, Type: raft.LogCommand, Data: c.firstEntry(generation)})
		if err == nil {
			c.enterGeneration(next, generation, history{ID: newID(), Parent: next.History.ID})
		}
		return err
	})
	if err != nil {
		return nothing{}, err
	}
	c.logger.Warn("audit", "action", "took over by force", "target", c.config.Region, "generation", generation, "last_entry", end[1])
	c.transport.Stand()
	return nothing{}, nil
}

func (c *Cluster) soleVoter() (membership raft.Configuration) {
	for _, m := range c.members() {
		m.Replica = true
		server := raft.Server{ID: raft.ServerID(m.ID), Address: m.record(), Suffrage: raft.Nonvoter}
		if m.ID == c.NodeID() {
			server.Suffrage = raft.Voter
		}
		membership.Servers = append(membership.Servers, server)
	}
	return membership
}

// firstEntry passes through every generation up to the new one, since one that this log never saw may have used its sequence numbers.
func (c *Cluster) firstEntry(generation uint64) []byte {
	var batches []byte
	for next := max(c.machineGeneration(), 1) + 1; next <= generation; next++ {
		batches = unnumbered(batches, &fsm.NewGeneration{Generation: uint32(next)})
	}
	batches = unnumbered(batches, &fsm.SetClusterValue{Key: promotingKey, Value: encodeSetting(c.ID(), generation, c.config.Region)})
	return fsm.SealEntry(c.Now(), batches)
}

func (c *Cluster) machineGeneration() (generation uint64) {
	c.View(func(machine *fsm.Machine) { generation = uint64(machine.Generation()) })
	return generation
}
