package raftnet

import (
	"context"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/fsm/codec"
)

// Serve answers a peer's requests until the connection or the transport ends.
func (t *Transport) Serve(conn *peer.Conn) {
	defer conn.Close()
	for {
		// Between requests a connection may rest for any time. TCP keep-alives find a dead one.
		conn.SetPatience(0)
		frameType, payload, err := conn.Receive(nil)
		if err != nil {
			return
		}
		conn.SetPatience(t.options.Patience)
		if t.serveRequest(conn, frameType, payload) != nil {
			return
		}
	}
}

func (t *Transport) serveRequest(conn *peer.Conn, frameType byte, payload []byte) error {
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
		t.appending.Add(1)
		defer t.appending.Add(-1)
	}
	if !t.options.Regions.Admits(conn.Remote) {
		return errNotAdmitted
	}
	switch request := request.(type) {
	case *raft.RequestVoteRequest:
		if t.abstains(request.LastLogTerm, request.LastLogIndex) {
			return send(conn, frameReply, new(raft.RequestVoteResponse))
		}
	case *raft.RequestPreVoteRequest:
		if t.abstains(request.LastLogTerm, request.LastLogIndex) {
			return send(conn, frameReply, new(raft.RequestPreVoteResponse))
		}
	case *raft.InstallSnapshotRequest:
		t.options.Regions.Released(request.LastLogIndex)
		return t.serveInstall(conn, request)
	case *raft.AppendEntriesRequest:
		if err := receiveEntries(conn, request); err != nil {
			return err
		}
		t.options.Regions.Released(request.LeaderCommitIndex)
		skipCovered(request, t.options.SnapshotIndex())
	}
	replies := t.deliver(request, nil)
	if frameType == frameCommitNews {
		return nil
	}
	return reply(conn, t.await(replies))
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

func (t *Transport) serveInstall(conn *peer.Conn, request *raft.InstallSnapshotRequest) error {
	if request.LastLogIndex <= t.options.AppliedIndex() {
		// Installing would take the state backwards. A heartbeat in its place still checks the sender's term.
		response := t.await(t.deliver(&raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term}, nil))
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
	replies := t.deliver(request, chunks)
	working := time.NewTicker(t.options.Patience / 4)
	defer working.Stop()
	for {
		select {
		case response := <-replies:
			return reply(conn, response)
		case <-t.running.Done():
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
func (t *Transport) deliver(request any, data io.Reader) <-chan raft.RPCResponse {
	replies := make(chan raft.RPCResponse, 1)
	select {
	case t.requests <- raft.RPC{Command: request, Reader: data, RespChan: replies}:
	case <-t.running.Done():
	}
	return replies
}

func (t *Transport) await(replies <-chan raft.RPCResponse) raft.RPCResponse {
	select {
	case response := <-replies:
		return response
	case <-t.running.Done():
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
func (t *Transport) Stand() {
	id := []byte(t.options.ID)
	t.await(t.deliver(&raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: id, Addr: id}}, nil))
}

// Settle waits until the entries that have arrived are stored, so that the log's length can be compared with a peer's.
func (t *Transport) Settle(ctx context.Context) {
	for t.appending.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}
