package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
)

// lineage is a leader's answer to a node of an earlier generation.
type lineage struct {
	Generation uint64  `json:"generation"`
	History    history `json:"history"`
	Leader     member  `json:"leader"`
	// Continues means that the leader's log has an entry with the term and index of the caller's last.
	Continues bool `json:"continues"`
}

func (c *Cluster) traceLineage(_ context.Context, end logEnd) (lineage, error) {
	if c.leader().id != c.NodeID() || c.fenced() != nil {
		return lineage{}, errNotLeader
	}
	var entry raft.Log
	continues := end == logEnd{} || c.log.GetLog(end[1], &entry) == nil && entry.Term == end[0]
	own := c.folder.identity()
	return lineage{Generation: own.Generation, History: own.History, Leader: c.self(), Continues: continues}, nil
}

// contains reports whether the leader's log has the whole of the caller's, which is of that history.
// Only the first history has no twin, whose entries could match and yet differ.
func (l lineage) contains(own history) bool {
	return l.Continues && (own.ID == "" || own.ID == l.History.Parent)
}

// followSuccessor brings a superseded node into the later generation, once that has a leader.
func (c *Cluster) followSuccessor(ctx context.Context) {
	for told, wait := uint64(0), tick/5; ; wait = min(2*wait, 4*tick) {
		for c.folder.identity().Superseded == 0 {
			select {
			case <-c.regions.superseded:
				wait = tick / 5
			case <-ctx.Done():
				return
			}
		}
		own, members, address := c.folder.identity(), c.members(), ""
		if met := c.regions.successor.Load(); met != nil {
			address = *met
		}
		if len(members) > 0 && !isRegional(members) {
			c.fail(fmt.Errorf("%w: this node is in generation %d, and has met generation %d", ErrSuperseded, own.Generation, own.Superseded))
			return
		}
		if told < own.Superseded {
			told = own.Superseded
			c.tasks.Go(func() { c.order(ctx, primaryOf(members), fenceOrder{Superseded: own.Superseded, Successor: address}) })
		}
		if err := c.joinSuccessor(ctx, address); err != nil && wait == 4*tick && c.Live() == nil {
			c.throttle.warn("this node is fenced, and cannot rejoin yet", "reason", err)
		}
		if !pause(ctx, wait) {
			return
		}
	}
}

// joinSuccessor keeps the log only if the new leader's continues it. A voter never does: with others
// like it, it could elect a second leader in the new generation from the old membership.
func (c *Cluster) joinSuccessor(ctx context.Context, address string) error {
	if c.raft.Load() == nil {
		return errors.New("it is still entering the cluster")
	}
	c.transport.Settle(ctx)
	end, err := c.logEnd()
	if err != nil {
		return err
	}
	found, err := c.findSuccessor(ctx, address, end)
	if err != nil {
		return err
	}
	return c.changeFence(func(next *identity) error {
		if awaited := max(next.Superseded, next.Pledge); !next.Fenced || found.Generation < awaited {
			return fmt.Errorf("%s leads generation %d, and this node waits for %d", found.Leader.Name, found.Generation, awaited)
		}
		if !found.contains(next.History) || c.self().Voter {
			c.fail(&supplanted{found})
			return nil
		}
		c.logger.Info("following a later generation", "generation", found.Generation, "leader", found.Leader.Name)
		c.enterGeneration(next, found.Generation, found.History)
		return nil
	})
}

func (c *Cluster) findSuccessor(ctx context.Context, address string, end logEnd) (lineage, error) {
	ask := func(address string) (lineage, error) {
		ctx, cancel := context.WithTimeout(ctx, c.leaseLimit())
		defer cancel()
		conn, err := c.dial(ctx, address, "", peer.Control)
		if err != nil {
			return lineage{}, err
		}
		return exchange[lineage](ctx, conn, callLineage, end)
	}
	if address != "" {
		if found, err := ask(address); err == nil && found.Generation > c.Generation() {
			return found, nil
		}
	}
	nodes, _ := c.survey(ctx)
	for _, node := range nodes {
		if node.Cluster == c.ID() && node.Generation >= c.folder.identity().Superseded && node.Leader != "" {
			return ask(node.LeaderAddress)
		}
	}
	return lineage{}, errors.New("no leader of the later generation can be reached")
}

// supplanted stops a node whose data the new generation cannot use. The Repairer has it rejoin.
type supplanted struct{ lineage }

func (s *supplanted) Error() string {
	return fmt.Sprintf("generation %d has taken over in region %s, and this node may hold messages that it lacks", s.Generation, s.Leader.Region)
}

func (s *supplanted) Unwrap() error { return ErrSuperseded }

// rejoin keeps the node's data for export, and has it start afresh in the role of its region.
func (s *supplanted) rejoin(config Config) error {
	config.Replica, config.Join = config.Region != s.Leader.Region, append(slices.Clone(config.Join), s.Leader.Address)
	aside, err := SetAside(config, s.Error())
	if err != nil {
		return fmt.Errorf("%w. It could not set them aside to rejoin: %w", s, err)
	}
	cmp.Or(config.Logger, slog.Default()).Warn("audit", "action", "data set aside to rejoin", "target", aside, "generation", s.Generation,
		"hint", "`raftbus export --data FOLDER` writes its messages")
	return nil
}
