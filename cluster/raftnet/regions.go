package raftnet

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
)

var errNotAdmitted = errors.New("one of the two nodes is fenced, or they are no longer of one generation")

// Regions is what replication between regions asks of the transport. No method may block.
type Regions interface {
	// Admits is asked before every request in either direction, since a connection outlives its handshake.
	Admits(peer.Identity) bool
	// Releasable lowers a leader's commit index to what its followers may apply.
	Releasable(commit uint64) uint64
	// Released hears an index that a leader has let this node apply.
	Released(index uint64)
	// Progressed hears that Stored may have a new answer.
	Progressed()
}

// oneRegion holds nothing back.
type oneRegion struct{}

func (oneRegion) Admits(peer.Identity) bool       { return true }
func (oneRegion) Releasable(commit uint64) uint64 { return commit }
func (oneRegion) Released(uint64)                 {}
func (oneRegion) Progressed()                     {}

func (t *Transport) request(conn *peer.Conn, frameType byte, request any) error {
	if !t.options.Regions.Admits(conn.Remote) {
		return errNotAdmitted
	}
	return send(conn, frameType, request)
}

// Stored is how far a peer's disk is known to hold this node's log, as leader of term.
//
// It is zero until the peer holds an entry of that very term. Before that, a log which lacks the
// peer's entries could still count as more advanced than the peer's.
func (t *Transport) Stored(id raft.ServerID, term uint64) uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if target := t.remotes[id]; target != nil && target.term == term && target.matched.term == term {
		return target.matched.index
	}
	return 0
}

// Impose gives this node an append, as if a leader of term had sent it. Like any other, it makes the
// node a follower, and its entries replace whatever the log has after the previous entry.
func (t *Transport) Impose(ctx context.Context, term, previousTerm, previousIndex uint64, entries ...*raft.Log) error {
	request := &raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax},
		Term:      term, PrevLogEntry: previousIndex, PrevLogTerm: previousTerm, Entries: entries,
	}
	skipCovered(request, t.options.SnapshotIndex())
	replies := make(chan raft.RPCResponse, 1)
	select {
	case t.requests <- raft.RPC{Command: request, RespChan: replies}:
	case <-ctx.Done():
		return ctx.Err()
	}
	response := t.await(replies)
	if reply, answered := response.Response.(*raft.AppendEntriesResponse); response.Error == nil && answered && !reply.Success {
		return fmt.Errorf("the log has moved to entry %d in term %d", reply.LastLog, reply.Term)
	}
	return response.Error
}
