package raftnet

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"raftbus/cluster/peer"
	"raftbus/fsm/codec"
)

// The types of frame. An append is followed by one frame for each entry, so that every entry has
// memory of its own and keeping one pins no other.
const (
	frameAppend byte = iota + 1
	frameEntry
	// frameCommitNews is an empty append that gets no reply.
	frameCommitNews
	frameVote
	framePreVote
	frameTimeoutNow
	// frameInstall gets a reply at once if the snapshot is not needed, or else frameProceed and a reply after the chunks.
	frameInstall
	frameProceed
	frameChunk
	// frameWorking says that the reply is still to come.
	frameWorking
	frameReply
	frameError
)

// maxEntries is the library's own ceiling for one append.
const maxEntries = 1024

func codeHeader(c *codec.Coder, header *raft.RPCHeader) {
	codec.Int(c, &header.ProtocolVersion)
	codec.Bytes(c, &header.ID)
	codec.Bytes(c, &header.Addr)
}

// code gives the layout of each request and reply.
func code(c *codec.Coder, message any) {
	switch m := message.(type) {
	case *raft.AppendEntriesRequest:
		codeHeader(c, &m.RPCHeader)
		codeNumbers(c, &m.Term, &m.PrevLogEntry, &m.PrevLogTerm, &m.LeaderCommitIndex)
		count := uint16(len(m.Entries))
		codec.Uint(c, &count)
		if c.Require(count <= maxEntries); c.Decoding() && c.Err() == nil {
			m.Entries = make([]*raft.Log, count)
		}
	case *raft.AppendEntriesResponse:
		codeNumbers(c, &m.Term, &m.LastLog)
		codec.Bool(c, &m.Success)
		codec.Bool(c, &m.NoRetryBackoff)
	case *raft.RequestVoteRequest:
		codeHeader(c, &m.RPCHeader)
		codeNumbers(c, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
		codec.Bool(c, &m.LeadershipTransfer)
	case *raft.RequestVoteResponse:
		codeNumbers(c, &m.Term)
		codec.Bool(c, &m.Granted)
	case *raft.RequestPreVoteRequest:
		codeHeader(c, &m.RPCHeader)
		codeNumbers(c, &m.Term, &m.LastLogIndex, &m.LastLogTerm)
	case *raft.RequestPreVoteResponse:
		codeNumbers(c, &m.Term)
		codec.Bool(c, &m.Granted)
	case *raft.InstallSnapshotRequest:
		codeHeader(c, &m.RPCHeader)
		codeNumbers(c, &m.Term, &m.LastLogIndex, &m.LastLogTerm, &m.ConfigurationIndex)
		codec.Int(c, &m.SnapshotVersion)
		codec.Int(c, &m.Size)
		codec.Bytes(c, &m.Configuration)
	case *raft.InstallSnapshotResponse:
		codeNumbers(c, &m.Term)
		codec.Bool(c, &m.Success)
	case *raft.TimeoutNowRequest:
		codeHeader(c, &m.RPCHeader)
	case *raft.TimeoutNowResponse:
	default:
		panic(fmt.Sprintf("no layout for %T", message))
	}
}

func codeNumbers(c *codec.Coder, numbers ...*uint64) {
	for _, number := range numbers {
		codec.Uint(c, number)
	}
}

// codeEntry covers all but the data, which is the rest of the frame.
func codeEntry(c *codec.Coder, entry *raft.Log) {
	codeNumbers(c, &entry.Index, &entry.Term)
	codec.Enum(c, &entry.Type, raft.LogConfiguration)
}

func decode(payload []byte, message any) error {
	decoder := codec.Decoder(payload)
	code(decoder, message)
	return decoder.Finish()
}

func send(conn *peer.Conn, frameType byte, message any) error {
	encoder := codec.Encoder(make([]byte, 0, 128))
	code(encoder, message)
	if err := conn.Queue(frameType, encoder.Buffer()); err != nil {
		return err
	}
	if request, isAppend := message.(*raft.AppendEntriesRequest); isAppend {
		for _, entry := range request.Entries {
			encoder = codec.Encoder(encoder.Buffer()[:0])
			codeEntry(encoder, entry)
			if err := conn.Queue(frameEntry, encoder.Buffer(), entry.Data); err != nil {
				return err
			}
		}
	}
	return conn.Flush()
}

func receiveEntries(conn *peer.Conn, request *raft.AppendEntriesRequest) error {
	for i := range request.Entries {
		conn.ExpectBulk()
		frameType, payload, err := conn.Receive(nil)
		if err != nil {
			return err
		}
		entry, decoder := new(raft.Log), codec.Decoder(payload)
		codeEntry(decoder, entry)
		if frameType != frameEntry || decoder.Err() != nil || entry.Index != request.PrevLogEntry+uint64(i)+1 {
			return codec.ErrMalformed
		}
		entry.Data, request.Entries[i] = decoder.Buffer(), entry
	}
	return nil
}

// receiveReply fills in reply, unless the peer asks the caller to proceed.
func receiveReply(conn *peer.Conn, reply any) (proceed bool, err error) {
	for {
		frameType, payload, err := conn.Receive(nil)
		switch {
		case err != nil:
			return false, err
		case frameType == frameWorking:
		case frameType == frameProceed:
			return true, nil
		case frameType == frameReply:
			return false, decode(payload, reply)
		case frameType == frameError:
			return false, errors.New(string(payload))
		default:
			return false, codec.ErrMalformed
		}
	}
}
