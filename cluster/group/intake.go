package group

import (
	"context"
	"encoding/binary"

	"raftbus/cluster/host"
	"raftbus/cluster/memory/scratch"
	"raftbus/cluster/peer"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// intake is the leader's end of forwarding. It reads the streams of all nodes into the queue of one run.
type intake struct {
	env       host.Env
	running   context.Context
	state     *State
	gate      Gate
	queue     *batchQueue
	followers *followers
	// awaitLog and reached are the Leader's methods.
	awaitLog func(context.Context) error
	reached  func() uint64
}

// carry takes the leader's own stream, whose commands Submit has checked on this very node.
func (i *intake) carry(own *streams) {
	position := cursor{streams: own}
	for {
		for batch := position.next(); batch != nil; batch = position.next() {
			if !i.queue.offer(batch) {
				return
			}
		}
		select {
		case <-own.unsent:
		case <-i.running.Done():
			return
		}
	}
}

// serve takes a follower's stream, until its connection breaks or the run ends.
func (i *intake) serve(conn *peer.Conn) {
	defer context.AfterFunc(i.running, conn.Close)()
	conn.SetPatience(i.env.SilenceLimit())
	conn.ExpectBulk()
	from := i.followers.connected(conn)
	var err error
	for err == nil {
		err = i.receive(from, conn)
	}
	i.followers.disconnected(from, conn, err)
}

func (i *intake) receive(from *follower, conn *peer.Conn) error {
	frameType, payload, err := conn.ReceiveInto(scratch.Get)
	if err != nil {
		return err
	}
	switch frameType {
	case frameBatch:
		batch, err := i.screen(payload, conn.Remote.Address)
		if err != nil {
			return err
		}
		if !i.queue.offer(batch) {
			return i.running.Err()
		}
	case framePing:
		wall, _ := binary.Varint(payload)
		i.followers.noteClock(from, message.Time(wall))
		if report := i.gate.Report(); report != nil {
			_ = conn.Queue(frameGate, report) // The Send that follows reports any failure.
		}
		return conn.Send(framePong, binary.AppendUvarint(nil, i.reached()))
	}
	return nil
}

// screen returns what may be proposed of a node's batch. An entry that cannot be applied would stop every replica,
// and again at each restart. A node checks its own commands, so only a bug or another release gets one this far.
// The machine takes a stream's commands only in order, so the stream ends there: that fails the node's pending
// commands at once, with an error that clients retry, and the node registers again.
func (i *intake) screen(batch []byte, from string) ([]byte, error) {
	if _, fault := fsm.CheckBatches(batch, i.state.MachineVersion()); fault == nil {
		return batch, nil
	}
	// A new leader may have yet to apply the entry that raised the version.
	if err := i.awaitLog(i.running); err != nil {
		return nil, err
	}
	epoch, fault := fsm.CheckBatches(batch, i.state.MachineVersion())
	if fault == nil {
		return batch, nil
	}
	i.env.Log.WarnRarely("refused a node's commands", "address", from, "error", fault)
	return Unnumbered(nil, &fsm.EndLease{Epoch: epoch}), nil
}
