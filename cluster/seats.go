package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"raftbus/cluster/peer"
	"raftbus/fsm"
	"raftbus/fsm/message"
)

// seat is what an office knows of another node. The office's mutex guards it.
type seat struct {
	// conn is nil while the node is not connected.
	conn    *peer.Conn
	silence time.Duration
	// clock is the node's wall clock at its last ping, or zero.
	clock reading
}

// serveForward takes a node's stream into the leader's office.
func (c *Cluster) serveForward(conn *peer.Conn) {
	defer conn.Close()
	// A follower can hear of a new leader a moment before the office opens.
	o := c.office.Load()
	for attempt := 0; o == nil; attempt, o = attempt+1, c.office.Load() {
		if attempt == 20 || !pause(c.running, time.Millisecond) {
			return
		}
	}
	defer context.AfterFunc(o.running, conn.Close)()
	conn.SetPatience(c.silenceLimit())
	conn.ExpectBulk()
	place := o.seat(conn)
	o.vacate(place, conn, o.listen(place, conn))
}

func (o *office) seat(conn *peer.Conn) *seat {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	place := o.seatOf(conn.Remote.Node)
	if place.conn != nil {
		place.conn.Close()
	}
	place.conn, place.silence = conn, 0
	return place
}

// seatOf needs the mutex.
func (o *office) seatOf(node string) *seat {
	if o.seats[node] == nil {
		o.seats[node] = new(seat)
	}
	return o.seats[node]
}

func (o *office) listen(place *seat, conn *peer.Conn) error {
	for {
		frameType, payload, err := conn.Receive(nil)
		if err != nil {
			return err
		}
		switch frameType {
		case frameBatch:
			payload, err = o.screen(payload, conn.Remote.Address)
			if err != nil {
				return err
			}
			if !o.offer(payload) {
				return o.running.Err()
			}
		case framePing:
			wall, _ := binary.Varint(payload)
			o.mutex.Lock()
			place.clock = reading{message.Time(wall), time.Now()}
			o.mutex.Unlock()
			if news := o.cluster.lagNews(); news != nil {
				_ = conn.Queue(frameLag, news) // The Send that follows reports any failure.
			}
			if err := conn.Send(framePong, binary.AppendUvarint(nil, o.cluster.reached())); err != nil {
				return err
			}
		}
	}
}

// screen returns what may be proposed of a node's batch. An entry that cannot be applied would stop every replica,
// and again at each restart. A node checks its own commands, so only a bug or another release gets one this far.
// The machine takes a stream's commands only in order, so the stream ends there: that fails the node's pending
// commands at once, with an error that clients retry, and the node registers again.
func (o *office) screen(batch []byte, from string) ([]byte, error) {
	c := o.cluster
	if _, fault := fsm.CheckBatches(batch, c.MachineVersion()); fault == nil {
		return batch, nil
	}
	// A new leader may have yet to apply the entry that raised the version.
	if err := await(o.running, c.raft.Load().Barrier(c.leaseLimit())); err != nil {
		return nil, err
	}
	epoch, fault := fsm.CheckBatches(batch, c.MachineVersion())
	if fault == nil {
		return batch, nil
	}
	c.throttle.warn("refused a node's commands", "address", from, "error", fault)
	return unnumbered(nil, &fsm.EndLease{Epoch: epoch}), nil
}

// vacate suspends the credit of a node whose connection has broken, so that no more locks go to a node that may be dead.
func (o *office) vacate(place *seat, conn *peer.Conn, cause error) {
	leases := o.leases()
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if place.conn != conn {
		return
	}
	place.conn = nil
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		place.silence = o.cluster.silenceLimit()
	}
	for _, lease := range leases {
		if lease.Node == conn.Remote.Node {
			o.enqueue(unnumbered(nil, &fsm.Suspend{Epoch: lease.Epoch}))
		}
	}
}

func (o *office) leases() (leases []fsm.Lease) {
	o.cluster.View(func(machine *fsm.Machine) { leases = machine.Leases() })
	return leases
}

// watchLeases ends the lease of each node that has been silent for too long, counted from the start of this office.
func (o *office) watchLeases() {
	c := o.cluster
	for {
		c.standing.noteLeaderAt(c.reached(), c.applied.Load())
		if !nextBeat(o.running, tick) {
			return
		}
		leases := o.leases()
		o.mutex.Lock()
		for _, lease := range leases {
			place := o.seatOf(lease.Node)
			if lease.Node == c.NodeID() || place.conn != nil {
				continue
			}
			if place.silence += tick; place.silence > c.leaseLimit() {
				place.silence = 0
				o.enqueue(unnumbered(nil, &fsm.EndLease{Epoch: lease.Epoch}))
			}
		}
		maps.DeleteFunc(o.seats, func(node string, place *seat) bool {
			return place.conn == nil && !slices.ContainsFunc(leases, func(lease fsm.Lease) bool { return lease.Node == node })
		})
		o.mutex.Unlock()
	}
}
