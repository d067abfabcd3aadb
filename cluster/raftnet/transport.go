// Package raftnet is hashicorp/raft's transport over the cluster port.
//
// A node's Raft address is its id, so votes do not depend on where it runs. Beyond carrying
// requests, the transport guards the library:
//   - Heartbeats go through the main loop like any request, and appends are never pipelined.
//   - An append is sent in pieces of bounded size, none of which commits more than it has matched.
//   - Deadlines measure progress, so a slow link finishes and a dead one is noticed.
//   - An append to a node that is down waits for its return, so the library never backs off for long.
//   - What a follower's snapshot already covers is accepted without asking its log.
//   - Followers hear of a commit at once, not with the next append.
package raftnet

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
)

const (
	pieceBytes = 2 << 20
	chunkBytes = 256 << 10
	// An append, a heartbeat and commit news may each be using a connection.
	maxIdleConns = 3
)

// Options connect the transport to its node.
type Options struct {
	// AwaitHeartbeat, if set, returns when the next heartbeat should go, or the context ends.
	AwaitHeartbeat func(context.Context)
	ID             raft.ServerID
	// Dial connects to a member for Raft, within a time of its own choosing.
	Dial func(context.Context, raft.ServerID) (*peer.Conn, error)
	// Patience is how long a request may make no progress.
	Patience time.Duration
	// Leads reports whether this node is still the leader of term, with that member.
	Leads func(term uint64, member raft.ServerID) bool
	// MayElect, if set, can keep this node from standing or voting for a candidate whose log ends at that term and index.
	MayElect func(term, index uint64) bool
	// Regions may be nil.
	Regions Regions
	// SnapshotIndex and AppliedIndex say how far this node's snapshot and state reach.
	SnapshotIndex, AppliedIndex func() uint64
}

// Transport implements raft.Transport and raft.WithPreVote.
type Transport struct {
	options  Options
	requests chan raft.RPC
	running  context.Context
	stop     context.CancelFunc
	// appending counts appends with entries that have arrived and are not yet stored.
	appending atomic.Int32

	mutex     sync.Mutex
	remotes   map[raft.ServerID]*remote
	committed position
}

type position struct{ index, term uint64 }

// remote is what this node knows of a peer. The transport's mutex guards it.
type remote struct {
	id   raft.ServerID
	idle []*peer.Conn
	// known ends when the peer is forgotten or the transport closes.
	known  context.Context
	forget context.CancelFunc
	// answered is when the peer last replied to anything.
	answered   time.Time
	installing bool
	// needs is the first entry that the peer may yet be sent.
	needs uint64

	// What the last accepted append showed: as leader of term, this node's log matches the peer's up to matched.
	header  raft.RPCHeader
	term    uint64
	matched position
	// told is the highest commit index sent in that term.
	told      uint64
	appending bool
	news      chan struct{}
}

// New makes a transport. Give inbound connections to Serve.
func New(options Options) *Transport {
	if options.Regions == nil {
		options.Regions = oneRegion{}
	}
	t := &Transport{options: options, requests: make(chan raft.RPC), remotes: map[raft.ServerID]*remote{}}
	t.running, t.stop = context.WithCancel(context.Background())
	return t
}

// Close ends every wait. The connections belong to the peer network, which closes them.
func (t *Transport) Close() error {
	t.stop()
	return nil
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.requests }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.options.ID) }

// EncodePeer implements raft.Transport.
func (t *Transport) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }

// DecodePeer implements raft.Transport.
func (t *Transport) DecodePeer(id []byte) raft.ServerAddress { return raft.ServerAddress(id) }

// SetHeartbeatHandler declines the library's fast path, which changes the term under its main loop.
func (t *Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines pipelining, which can wedge a follower.
func (t *Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse) error {
	if t.abstains(request.LastLogTerm, request.LastLogIndex) {
		return nil
	}
	return t.call(t.remote(id), frameVote, request, reply)
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse) error {
	if t.abstains(request.LastLogTerm, request.LastLogIndex) {
		return nil
	}
	return t.call(t.remote(id), framePreVote, request, reply)
}

// abstains calls for an empty reply, which the library takes as a refusal.
func (t *Transport) abstains(term, index uint64) bool {
	return t.options.MayElect != nil && !t.options.MayElect(term, index)
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, reply *raft.TimeoutNowResponse) error {
	return t.call(t.remote(id), frameTimeoutNow, request, reply)
}

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	target := t.remote(id)
	if request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0 {
		if t.options.AwaitHeartbeat != nil {
			t.options.AwaitHeartbeat(t.running)
		}
		return t.call(target, frameAppend, request, reply)
	}
	piece, rest := *request, request.Entries
	for {
		count := 0
		for size := 0; count < len(rest) && size < pieceBytes; count++ {
			size += len(rest[count].Data)
		}
		piece.Entries, rest = rest[:count], rest[count:]
		last := position{piece.PrevLogEntry, piece.PrevLogTerm}
		if count > 0 {
			last = position{piece.Entries[count-1].Index, piece.Entries[count-1].Term}
		}
		// The follower commits up to the end of its own log, which past this piece may be a stale tail.
		piece.LeaderCommitIndex = t.options.Regions.Releasable(min(request.LeaderCommitIndex, last.index))
		t.noteAppendStarted(target, piece.PrevLogEntry)
		err := t.call(target, frameAppend, &piece, reply)
		t.noteAppendEnded(target, &piece, last, err == nil && reply.Success)
		t.options.Regions.Progressed()
		if err != nil {
			t.awaitReturn(target, request.Term)
		}
		if err != nil || !reply.Success || len(rest) == 0 {
			return err
		}
		piece.PrevLogEntry, piece.PrevLogTerm = last.index, last.term
	}
}

// InstallSnapshot implements raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest,
	reply *raft.InstallSnapshotResponse, snapshot io.Reader,
) error {
	target := t.remote(id)
	t.mutex.Lock()
	target.needs = request.LastLogIndex
	t.mutex.Unlock()
	conn, err := t.dial(target)
	if err == nil {
		defer conn.Close()
		err = t.install(target, conn, request, reply, snapshot)
	}
	if err != nil {
		t.awaitReturn(target, request.Term)
	}
	return err
}

func (t *Transport) install(target *remote, conn *peer.Conn, request *raft.InstallSnapshotRequest,
	reply *raft.InstallSnapshotResponse, snapshot io.Reader,
) error {
	if err := t.request(conn, frameInstall, request); err != nil {
		return err
	}
	if proceed, err := receiveReply(conn, reply); !proceed {
		return err
	}
	// The peer answers no heartbeat while it installs, yet it must not be taken for gone.
	t.noteInstalling(target, true)
	defer t.noteInstalling(target, false)
	chunk := make([]byte, chunkBytes)
	for left := request.Size; left > 0; left -= int64(len(chunk)) {
		chunk = chunk[:min(left, chunkBytes)]
		if _, err := io.ReadFull(snapshot, chunk); err != nil {
			return err
		}
		if err := conn.Send(frameChunk, chunk); err != nil {
			return err
		}
	}
	_, err := receiveReply(conn, reply)
	return err
}

// Needed is the oldest entry that a peer in contact may yet be sent. Compacting past it would cost that peer a snapshot.
func (t *Transport) Needed() uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	oldest := uint64(math.MaxUint64)
	for _, target := range t.remotes {
		if target.needs > 0 && (target.installing || time.Since(target.answered) < t.options.Patience) {
			oldest = min(oldest, target.needs)
		}
	}
	return oldest
}

// Retain gives up the goroutine and the connections of each peer that is no longer among the members.
// It asks for those under its lock, so that it never takes a peer that was just added for a former one.
func (t *Transport) Retain(members func() []raft.Server) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	current := members()
	for id, target := range t.remotes {
		if !slices.ContainsFunc(current, func(server raft.Server) bool { return server.ID == id }) {
			target.forget()
			target.closeIdle()
			delete(t.remotes, id)
		}
	}
}

func (r *remote) closeIdle() {
	for _, conn := range r.idle {
		conn.Close()
	}
	r.idle = nil
}

func (t *Transport) remote(id raft.ServerID) *remote {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	target := t.remotes[id]
	if target == nil {
		target = &remote{id: id, news: make(chan struct{}, 1)}
		target.known, target.forget = context.WithCancel(t.running)
		t.remotes[id] = target
		go t.sendNews(target)
	}
	return target
}

func (t *Transport) dial(target *remote) (*peer.Conn, error) {
	conn, err := t.options.Dial(t.running, target.id)
	if err == nil {
		conn.SetPatience(t.options.Patience)
	}
	return conn, err
}

// call sends a request, and waits for its reply unless that is nil.
func (t *Transport) call(target *remote, frameType byte, request, reply any) error {
	conn := t.takeIdle(target)
	if conn != nil {
		err := t.exchange(target, conn, frameType, request, reply)
		// An idle connection may be to a process that has since restarted, and requests are safe to
		// repeat. A peer that is merely slow is not asked twice.
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	conn, err := t.dial(target)
	if err != nil {
		return err
	}
	return t.exchange(target, conn, frameType, request, reply)
}

func (t *Transport) takeIdle(target *remote) *peer.Conn {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	last := len(target.idle) - 1
	if last < 0 {
		return nil
	}
	conn := target.idle[last]
	target.idle = target.idle[:last]
	return conn
}

func (t *Transport) exchange(target *remote, conn *peer.Conn, frameType byte, request, reply any) error {
	err := t.request(conn, frameType, request)
	if err == nil && reply != nil {
		_, err = receiveReply(conn, reply)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if err != nil {
		// Whatever broke this connection has probably broken the others.
		conn.Close()
		target.closeIdle()
		return err
	}
	if reply != nil {
		target.answered = time.Now()
	}
	if len(target.idle) < maxIdleConns && target.known.Err() == nil {
		target.idle = append(target.idle, conn)
	} else {
		conn.Close()
	}
	return nil
}

func (t *Transport) noteInstalling(target *remote, installing bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	target.installing, target.answered = installing, time.Now()
}

// awaitReturn holds a failed append until a heartbeat gets through. Otherwise the library would
// count a failure every time, and leave a node that has returned waiting for up to ten seconds.
func (t *Transport) awaitReturn(target *remote, term uint64) {
	failed := time.Now()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for returned := false; !returned && t.options.Leads(term, target.id); {
		select {
		case <-poll.C:
		case <-target.known.Done():
			return
		}
		t.mutex.Lock()
		returned = target.answered.After(failed)
		t.mutex.Unlock()
	}
}
