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

// Impose appends a membership and then a command to this node's own log, as if a leader of term had sent them, and
// returns where the log ended before. No majority has agreed to either, so this is for a forced promotion alone.
func (r *Raft) Impose(ctx context.Context, term uint64, members member.List, command []byte) (LogEnd, error) {
	// A node that is the only voter commits by itself, and the library would overwrite what it had added since the
	// end was read. So it first becomes a follower of the new term. If it then stands again, its term refuses the entries.
	if err := r.transport.Impose(ctx, term, 0, 0); err != nil {
		return LogEnd{}, err
	}
	end, err := r.LogEnd()
	if err != nil {
		return end, err
	}
	return end, r.transport.Impose(ctx, term, end.Term(), end.Index(),
		&raft.Log{Index: end.Index() + 1, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(ConfigurationOf(members))},
		&raft.Log{Index: end.Index() + 2, Term: term, Type: raft.LogCommand, Data: command})
}

// AwaitAppends waits until the entries that have arrived are stored, so that the log's end can be compared with a peer's.
func (r *Raft) AwaitAppends(ctx context.Context) {
	r.transport.Settle(ctx)
	// A failure loses only entries that never committed, and the writer has reported it.
	_ = r.writer.flush(ctx)
}
