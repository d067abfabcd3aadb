package group

import (
	"context"
	"encoding/binary"
	"time"

	"raftbus/cluster/consensus"
	"raftbus/cluster/control"
	"raftbus/cluster/host"
	"raftbus/cluster/memory/scratch"
	"raftbus/cluster/peer"
	"raftbus/cluster/wait"
)

// The frames of a forwarding connection.
const (
	// frameBatch carries commands to the leader.
	frameBatch byte = iota + 1
	// framePing keeps the node's lease, and carries its wall clock in Unix milliseconds.
	framePing
	// framePong answers with the leader's applied index.
	framePong
	// frameGate may come before it, and carries the Report of the leader's gate.
	frameGate
)

// forwarder carries a follower's stream to the leader.
type forwarder struct {
	env       host.Env
	dialer    control.Dialer
	streams   *streams
	readiness *Readiness
	gate      Gate
	failover  *Failover
}

// follow forwards to one leader, over as many connections as it takes.
func (f *forwarder) follow(ctx context.Context, leader consensus.Leadership) {
	const shortest, longest = 2 * time.Millisecond, 100 * time.Millisecond
	f.env.Life.Go(func(context.Context) { f.failover.watchSilence(ctx, leader) })
	for pause := shortest; ; pause = min(2*pause, longest) {
		started := time.Now()
		conn, err := f.dialer.DialNode(ctx, leader.ID, peer.Forward)
		if err == nil {
			err = f.forward(ctx, conn)
		}
		if ctx.Err() != nil {
			return
		}
		f.env.Log.Debug("the connection to the leader broke", "error", err)
		if time.Since(started) > longest {
			pause = shortest
		}
		f.failover.ElectEarly(ctx, leader)
		if !wait.For(ctx, pause) {
			return
		}
	}
}

func (f *forwarder) forward(ctx context.Context, conn *peer.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(f.env.LeaseLimit())
	broken := make(chan error, 1)
	go func() { broken <- f.receivePongs(conn) }()
	beat := wait.NextBeat(wait.Tick)
	position := cursor{streams: f.streams}
	for pingDue := true; ; {
		if pingDue {
			if err := conn.Queue(framePing, binary.AppendVarint(nil, int64(wallClock(time.Now())))); err != nil {
				return err
			}
		}
		if batch := position.next(); batch != nil {
			if err := conn.Queue(frameBatch, batch); err != nil {
				return err
			}
			scratch.Put(batch)
			if position.more {
				f.streams.unsent.Raise()
			}
		}
		if err := conn.Flush(); err != nil {
			return err
		}
		select {
		case <-f.streams.unsent:
			pingDue = false
		case <-beat:
			pingDue, beat = true, wait.NextBeat(wait.Tick)
		case err := <-broken:
			return err
		}
	}
}

func (f *forwarder) receivePongs(conn *peer.Conn) error {
	buffer := make([]byte, binary.MaxVarintLen64)
	for {
		frameType, payload, err := conn.Receive(buffer)
		if err != nil {
			return err
		}
		switch frameType {
		case framePong:
			index, _ := binary.Uvarint(payload)
			f.readiness.noteLeaderAt(index)
		case frameGate:
			f.gate.Hear(payload)
		}
	}
}
