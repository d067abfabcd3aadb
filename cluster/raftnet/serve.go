package raftnet

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/fsm/codec"
)

// server hands requests to the library: those of the peers, and those that this node sends to itself.
type server struct {
	options  Options
	running  context.Context
	requests chan raft.RPC
	// appending counts appends with entries that have arrived and are not yet stored.
	appending atomic.Int32
}

// Consumer implements raft.Transport.
func (s *server) Consumer() <-chan raft.RPC { return s.requests }

// Serve answers a peer's requests until the connection or the transport ends.
func (s *server) Serve(conn *peer.Conn) {
	defer conn.Close()
	for {
		// Between requests a connection may rest for any time. TCP keep-alives find a dead one.
		conn.SetPatience(0)
		frameType, payload, err := conn.Receive(nil)
		if err != nil {
			return
		}
		conn.SetPatience(s.options.Patience)
		if s.serveRequest(conn, frameType, payload) != nil {
			return
		}
	}
}

func (s *server) serveRequest(conn *peer.Conn, frameType byte, payload []byte) error {
	var request raft.WithRPCHeader
	switch frameType {
	case frameAppend, frameCommitNews:
		request = new(raft.AppendEntriesRequest)
	case frameVote:
		request = new(raft.RequestVoteRequest)
	case framePreVote:
		request = new(raft.RequestPreVoteRequest)
	case frameTimeoutNow:
		request = new(raft.TimeoutNowRequest)
	case frameInstall:
		request = new(raft.InstallSnapshotRequest)
	default:
		return codec.ErrMalformed
	}
	if decode(payload, request) != nil || string(request.GetRPCHeader().ID) != conn.Remote.Node {
		return codec.ErrMalformed
	}
	// Counted before the check, so that Settle waits for every append that a new fence has missed.
	if request, isAppend := request.(*raft.AppendEntriesRequest); isAppend && len(request.Entries) > 0 {
		s.appending.Add(1)
		defer s.appending.Add(-1)
	}
	if !s.options.Regions.Admits(conn.Remote) {
		return errNotAdmitted
	}
	switch request := request.(type) {
	case *raft.RequestVoteRequest:
		if s.options.abstains(request.LastLogTerm, request.LastLogIndex) {
			return send(conn, frameReply, new(raft.RequestVoteResponse))
		}
	case *raft.RequestPreVoteRequest:
		if s.options.abstains(request.LastLogTerm, request.LastLogIndex) {
			return send(conn, frameReply, new(raft.RequestPreVoteResponse))
		}
	case *raft.InstallSnapshotRequest:
		s.options.Regions.Released(request.LastLogIndex)
		return s.serveInstall(conn, request)
	case *raft.AppendEntriesRequest:
		if err := receiveEntries(conn, request); err != nil {
			return err
		}
		s.options.Regions.Released(request.LeaderCommitIndex)
		skipCovered(request, s.options.SnapshotIndex())
	}
	replies := s.deliver(request, nil)
	if frameType == frameCommitNews {
		return nil
	}
	return reply(conn, s.await(replies))
}

// skipCovered removes the part of an append that a snapshot covers. Those entries are committed,
// so they match any rightful leader's. The library would look for them in the log, where they may
// be gone or stale, and refuse until it was sent a snapshot again, without end.
func skipCovered(request *raft.AppendEntriesRequest, snapshotIndex uint64) {
	if request.PrevLogEntry > snapshotIndex {
		return
	}
	covered := min(snapshotIndex-request.PrevLogEntry, uint64(len(request.Entries)))
	request.PrevLogEntry, request.PrevLogTerm, request.Entries = 0, 0, request.Entries[covered:]
	if request.LeaderCommitIndex <= snapshotIndex {
		request.LeaderCommitIndex = 0
	}
}

func (s *server) serveInstall(conn *peer.Conn, request *raft.InstallSnapshotRequest) error {
	if request.LastLogIndex <= s.options.AppliedIndex() {
		// Installing would take the state backwards. A heartbeat in its place still checks the sender's term.
		response := s.await(s.deliver(&raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term}, nil))
		if heartbeat, answered := response.Response.(*raft.AppendEntriesResponse); answered {
			response.Response = &raft.InstallSnapshotResponse{Term: heartbeat.Term, Success: heartbeat.Success}
		}
		return reply(conn, response)
	}
	if err := conn.Send(frameProceed); err != nil {
		return err
	}
	conn.ExpectBulk()
	chunks := &chunkReader{conn: conn, left: request.Size, finished: make(chan struct{})}
	replies := s.deliver(request, chunks)
	working := time.NewTicker(s.options.Patience / 4)
	defer working.Stop()
	for {
		select {
		case response := <-replies:
			return reply(conn, response)
		case <-s.running.Done():
			return raft.ErrTransportShutdown
		case <-working.C:
		}
		select {
		case <-chunks.finished:
			// Loading a large state takes a while.
			if err := conn.Send(frameWorking); err != nil {
				return err
			}
		default:
		}
	}
}

type chunkReader struct {
	conn           *peer.Conn
	left           int64
	buffer, unread []byte
	err            error
	finished       chan struct{}
}

func (r *chunkReader) Read(target []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.err = r.receive()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(target, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *chunkReader) receive() error {
	if r.left <= 0 {
		return io.EOF
	}
	frameType, chunk, err := r.conn.Receive(r.buffer)
	if err != nil {
		return err
	}
	if frameType != frameChunk || len(chunk) == 0 || int64(len(chunk)) > r.left {
		return codec.ErrMalformed
	}
	r.buffer, r.unread = chunk, chunk
	if r.left -= int64(len(chunk)); r.left == 0 {
		close(r.finished)
	}
	return nil
}

// deliver hands a request to the library's main loop.
func (s *server) deliver(request any, data io.Reader) <-chan raft.RPCResponse {
	replies := make(chan raft.RPCResponse, 1)
	select {
	case s.requests <- raft.RPC{Command: request, Reader: data, RespChan: replies}:
	case <-s.running.Done():
	}
	return replies
}

func (s *server) await(replies <-chan raft.RPCResponse) raft.RPCResponse {
	select {
	case response := <-replies:
		return response
	case <-s.running.Done():
		return raft.RPCResponse{Error: raft.ErrTransportShutdown}
	}
}

func reply(conn *peer.Conn, response raft.RPCResponse) error {
	if response.Error != nil {
		return conn.Send(frameError, []byte(response.Error.Error()))
	}
	return send(conn, frameReply, response.Response)
}

// Stand makes this node a candidate now, without a pre-vote. Even a leader obeys, by stepping down.
func (s *server) Stand() {
	id := []byte(s.options.ID)
	s.await(s.deliver(&raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}}, nil))
}

// Settle waits until the entries that have arrived are stored, so that the log's length can be compared with a peer's.
func (s *server) Settle(ctx context.Context) {
	for s.appending.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

// Impose gives this node an append, as if a leader of term had sent it. Like any other, it makes the
// node a follower, and its entries replace whatever the log has after the previous entry.
func (s *server) Impose(ctx context.Context, term, previousTerm, previousIndex uint64, entries ...*raft.Log) error {
	request := &raft.AppendEntriesRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax},
		Term:      term, PrevLogEntry: previousIndex, PrevLogTerm: previousTerm, Entries: entries,
	}
	skipCovered(request, s.options.SnapshotIndex())
	replies := make(chan raft.RPCResponse, 1)
	select {
	case s.requests <- raft.RPC{Command: request, RespChan: replies}:
	case <-ctx.Done():
		return ctx.Err()
	}
	response := s.await(replies)
	if reply, answered := response.Response.(*raft.AppendEntriesResponse); response.Error == nil && answered && !reply.Success {
		return fmt.Errorf("the log has moved to entry %d in term %d", reply.LastLog, reply.Term)
	}
	return response.Error
}
