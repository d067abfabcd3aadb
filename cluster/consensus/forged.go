package consensus

import (
	"context"

	"github.com/hashicorp/raft"

	"raftbus/cluster/member"
)

// The library has no API for what follows, so the transport makes up the request that a peer would have sent.

// Stand makes this node a candidate now, without a pre-vote. Even a leader obeys, by stepping down.
func (r *Raft) Stand() { r.transport.Stand() }

// AnnounceCommit tells the followers now that an entry may be applied. The library would wait for its next append.
func (r *Raft) AnnounceCommit(index, term uint64) { r.transport.Committed(index, term) }

// Impose appends a membership and then a command to this node's own log, as if a leader of term had sent them.
// It fails unless the log still ends at end. No majority has agreed to either, so this is for a forced promotion alone.
func (r *Raft) Impose(ctx context.Context, end LogEnd, term uint64, members member.List, command []byte) error {
	return r.transport.Impose(ctx, end.Term(),
		&raft.Log{Index: end.Index() + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(ConfigurationOf(members))},
		&raft.Log{Index: end.Index() + 2, Term: term, Type: raft.LogCommand, Data: command})
}

// AwaitAppends waits until the entries that have arrived are stored, so that the log's end can be compared with a peer's.
func (r *Raft) AwaitAppends(ctx context.Context) { r.transport.Settle(ctx) }
