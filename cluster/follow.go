package cluster

import (
	"context"
	"encoding/binary"
	"time"

	"raftbus/cluster/peer"
)

// The frames of a forwarding connection.
const (
	// frameBatch carries commands to the leader.
	frameBatch byte = iota + 1
	// framePing keeps the node's lease, and carries its wall clock in Unix milliseconds.
	framePing
	// framePong answers with the leader's applied index.
	framePong
	// frameLag comes before it in a cluster with regions, and carries their lags as JSON.
	frameLag
)

// follow carries this node's stream to one leader, over as many connections as it takes.
func (c *Cluster) follow(ctx context.Context, leader leadership) {
	const shortest, longest = 2 * time.Millisecond, 100 * time.Millisecond
	for wait := shortest; ; wait = min(2*wait, longest) {
		started := time.Now()
		conn, err := c.dialNode(ctx, leader.id, peer.Forward)
		if err == nil {
			err = c.forward(ctx, conn)
		}
		if ctx.Err() != nil {
			return
		}
		c.logger.Debug("the connection to the leader broke", "error", err)
		if time.Since(started) > longest {
			wait = shortest
		}
		c.electEarly(ctx, leader)
		if !pause(ctx, wait) {
			return
		}
	}
}

func (c *Cluster) forward(ctx context.Context, conn *peer.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.SetPatience(c.leaseLimit())
	broken := make(chan error, 1)
	go func() { broken <- c.receivePongs(conn) }()
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	position := cursor{cluster: c}
	var buffer []byte
	for pingDue := true; ; {
		if pingDue {
			if err := conn.Queue(framePing, binary.AppendVarint(nil, int64(wallClock(time.Now())))); err != nil {
				return err
			}
		}
		if batch := position.next(buffer[:0]); batch != nil {
			if err := conn.Queue(frameBatch, batch); err != nil {
				return err
			}
			buffer = batch
			if position.more {
				c.unsent.raise()
			}
		}
		if err := conn.Flush(); err != nil {
			return err
		}
		select {
		case <-c.unsent:
			pingDue = false
		case <-ticks.C:
			pingDue = true
		case err := <-broken:
			return err
		}
	}
}

func (c *Cluster) receivePongs(conn *peer.Conn) error {
	buffer := make([]byte, binary.MaxVarintLen64)
	for {
		frameType, payload, err := conn.Receive(buffer)
		if err != nil {
			return err
		}
		switch frameType {
		case framePong:
			index, _ := binary.Uvarint(payload)
			c.standing.noteLeaderAt(index, c.applied.Load())
		case frameLag:
			c.hearLag(payload)
		}
	}
}
