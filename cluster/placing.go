package cluster

import (
	"context"
	"fmt"

	"raftbus/cluster/control"
	"raftbus/cluster/directory"
	"raftbus/cluster/host"
	"raftbus/fsm"
)

// This file is what package placement needs of a node, beyond the directory and the reports.

// chosenLeaderKey is the cluster value with the term whose leader an operator has chosen.
const chosenLeaderKey = "chosen-leader"

// Env has the node's lifetime, log and time limits.
func (n *Node) Env() host.Env { return n.env }

// OwnReport is this node's part of Reports.
func (n *Node) OwnReport(ctx context.Context) (Report, error) {
	return n.report(ctx, control.Nothing{})
}

// HasTombstone reports whether the namespace with this id was deleted. It is to be asked of default.
func (n *Namespace) HasTombstone(id string) bool {
	return n.group.Value(directory.Tombstone(id)) != nil
}

// DiskLow reports whether this node's disk is nearly full.
func (n *Namespace) DiskLow() bool { return n.disk.low.Load() }

// SetSizeLimit bounds the bytes that the namespace stores. Zero is no limit.
func (n *Namespace) SetSizeLimit(ctx context.Context, bytes int64) error {
	result, err := n.group.Do(ctx, &fsm.SetSizeLimit{Bytes: bytes})
	if err == nil && result.Err != nil {
		return result.Err
	}
	return err
}

// SpreadLeadership is TransferLeadership when no operator has asked for it. It does nothing if the leader has changed or been chosen since that was decided.
func (n *Namespace) SpreadLeadership(ctx context.Context, name string) error {
	if !n.Leads() || n.LeaderChosen() {
		return nil
	}
	return n.group.Handover.HandOver(ctx, name)
}

// LeaderChosen reports whether the leader is the one that an operator chose. That ends with the next election.
func (n *Namespace) LeaderChosen() bool { return string(n.group.Value(chosenLeaderKey)) == n.term() }

func (n *Namespace) term() string { return fmt.Sprint(n.Generation(), "/", n.raft.Leader().Term) }

// markLeaderChosen keeps placement from undoing an operator's transfer. It never moves the leader of default.
func (n *Namespace) markLeaderChosen(ctx context.Context) error {
	if n.IsDefault() {
		return nil
	}
	// Once this node has had a command applied, it knows the new term.
	if err := n.group.Barrier(ctx); err != nil {
		return err
	}
	return n.group.Commit(ctx, &fsm.SetClusterValue{Key: chosenLeaderKey, Value: []byte(n.term())})
}
