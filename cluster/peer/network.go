// Package peer is the one TCP port between nodes.
//
// Every connection is mutual TLS, keyed from the cluster secret. Its first frames then say what it
// is for and who is at each end: cluster id, node id and generation. A connection reaches a handler
// only if it came to the node it was meant for, and never from another cluster or from another history
// of the same generation. Raft and forwarding also demand a formed cluster and the same generation.
//
// Each end also says which version of the protocol is in force for it, and the newest that it
// supports. They talk if each supports what the other has in force. So nodes that have and have not
// yet heard of a finalized upgrade go on together, and a node of the earlier release is shut out.
package peer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// Purpose says what a connection carries.
type Purpose string

// The purposes of a connection.
const (
	Raft    Purpose = "raft"
	Forward Purpose = "forward"
	Control Purpose = "control"
	Gossip  Purpose = "gossip"
)

const (
	// Anyone can start a handshake, so their number and length are bounded.
	maxHandshakes    = 256
	handshakeTimeout = 5 * time.Second
)

// ErrRefused reports a peer that holds the secret, but is not one to talk to for this purpose.
var ErrRefused = errors.New("connection refused by the handshake")

// Identity is one end of a connection.
type Identity struct {
	// Cluster is empty until the node has joined one.
	Cluster    string `json:"cluster"`
	Generation uint64 `json:"generation"`
	// History differs between nodes that were each led into a generation of that number, unknown to each other.
	History string `json:"history,omitempty"`
	// Tentative marks a generation that a majority of its region has yet to store, and that supersedes nobody.
	Tentative bool   `json:"tentative,omitempty"`
	Node      string `json:"node"`
	// Address is where the node asks to be dialled.
	Address string `json:"address"`
	// The next five tell two clusters that meet which of them must stop. The first release leaves them out.
	// Claims are the addresses at which the node expects its cluster, and Members counts that cluster's nodes.
	Claims  []string `json:"claims,omitempty"`
	Members int      `json:"members,omitempty"`
	// Leaderless says that the node knows no leader, or has yet to catch up with one.
	Leaderless bool `json:"leaderless,omitempty"`
	// Unused says that its cluster has a leader, was founded on empty disks, and has never stored a message.
	Unused bool `json:"unused,omitempty"`
	// Replica says that it is a replica, at the address that its cluster has recorded.
	Replica bool `json:"replica,omitempty"`
	// Protocol is the version in force for the node, and NewestProtocol the highest that it supports.
	// The first release leaves the second out.
	Protocol       uint32 `json:"protocol"`
	NewestProtocol uint32 `json:"newestProtocol,omitempty"`
}

// cannotFollow says why this end cannot speak the protocol that the other has in force, or is empty if it can.
func (i Identity) cannotFollow(other Identity) string {
	newest := max(i.Protocol, i.NewestProtocol, 1)
	if other.Protocol <= newest {
		return ""
	}
	return fmt.Sprintf("the cluster is at machine version %d, and the node at %s supports only version %d: run a newer release of raftbus there",
		other.Protocol, i.Address, newest)
}

type hello struct {
	Identity
	Purpose Purpose `json:"purpose,omitempty"`
	Target  string  `json:"target,omitempty"`
	Refusal string  `json:"refusal,omitempty"`
}

// Options describe the local end.
type Options struct {
	Secrets []string
	// Identity is asked at each handshake.
	Identity func() Identity
	// Met hears of every peer that proved the secret, even one that is then refused.
	Met func(Identity)
}

// Network accepts and dials connections.
type Network struct {
	options  Options
	tls      *tls.Config
	listener net.Listener
	running  sync.WaitGroup

	mutex    sync.Mutex
	handlers map[Purpose]func(*Conn)
	conns    map[*Conn]struct{}
	closed   bool
}

// New takes over a listener. Nothing is accepted before Start.
func New(listener net.Listener, options Options) (*Network, error) {
	config, err := tlsConfig(options.Secrets)
	if err != nil {
		return nil, err
	}
	return &Network{
		options: options, tls: config, listener: listener,
		handlers: map[Purpose]func(*Conn){}, conns: map[*Conn]struct{}{},
	}, nil
}

// Handle sets who serves a purpose. The handler has its own goroutine, and must close the connection.
func (n *Network) Handle(purpose Purpose, handler func(*Conn)) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.handlers[purpose] = handler
}

// Start accepts connections until Close.
func (n *Network) Start() {
	handshakes := make(chan struct{}, maxHandshakes)
	n.running.Go(func() {
		for {
			raw, err := n.listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				// Out of file descriptors, most likely: others may be closed soon.
				time.Sleep(50 * time.Millisecond)
				continue
			}
			handshakes <- struct{}{}
			n.running.Go(func() {
				conn, handler := n.accept(raw)
				<-handshakes
				if handler != nil {
					handler(conn)
				}
			})
		}
	})
}

func (n *Network) accept(raw net.Conn) (*Conn, func(*Conn)) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	var handler func(*Conn)
	conn, err := n.establish(ctx, raw, tls.Server, func(conn *Conn) error {
		var theirs hello
		if err := conn.ReceiveJSON(&theirs); err != nil {
			return err
		}
		conn.Remote = theirs.Identity
		n.options.Met(theirs.Identity)
		n.mutex.Lock()
		handler = n.handlers[theirs.Purpose]
		n.mutex.Unlock()
		ours := hello{Identity: n.options.Identity()}
		if ours.Refusal = refusal(theirs, ours.Identity); ours.Refusal == "" && handler == nil {
			ours.Refusal = "the node is not ready for " + string(theirs.Purpose)
		}
		if err := conn.SendJSON(ours); err != nil || ours.Refusal == "" {
			return err
		}
		return ErrRefused
	})
	if err != nil {
		return nil, nil
	}
	return conn, handler
}

func refusal(caller hello, called Identity) string {
	outdated := cmp.Or(caller.cannotFollow(called), called.cannotFollow(caller.Identity))
	switch {
	case caller.Cluster != "" && called.Cluster != "" && caller.Cluster != called.Cluster:
		return fmt.Sprintf("the node is in cluster %s, not %s: check --join, and keep the data folders of both, since either may be the only copy",
			called.Cluster, caller.Cluster)
	case outdated != "":
		return outdated
	case caller.Generation == called.Generation && caller.History != called.History:
		return fmt.Sprintf("the two nodes come from separate recoveries or forced promotions, which both made a generation %d: "+
			"stop one side, and keep its data folders, which may hold messages that the other lacks", called.Generation)
	case caller.Target != "" && caller.Target != called.Node:
		return fmt.Sprintf("the address now belongs to node %s, not %s", called.Node, caller.Target)
	case caller.Purpose == Control || caller.Purpose == Gossip:
		return ""
	case caller.Cluster == "" || called.Cluster == "":
		return "the node has not joined the cluster yet"
	case caller.Generation != called.Generation:
		return fmt.Sprintf("the node is in generation %d, not %d", called.Generation, caller.Generation)
	}
	return ""
}

// Dial connects to the node with the given id at address, or with an empty id to whichever is there.
// The context bounds only the dial and the handshake.
func (n *Network) Dial(ctx context.Context, address, node string, purpose Purpose) (*Conn, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, err := n.establish(ctx, raw, tls.Client, func(conn *Conn) error {
		ours := hello{Identity: n.options.Identity(), Purpose: purpose, Target: node}
		var theirs hello
		if err := conn.SendJSON(ours); err != nil {
			return err
		}
		if err := conn.ReceiveJSON(&theirs); err != nil {
			return err
		}
		conn.Remote = theirs.Identity
		n.options.Met(theirs.Identity)
		if theirs.Refusal != "" {
			// The first release names no remedy.
			return fmt.Errorf("%w: %s", ErrRefused, cmp.Or(theirs.cannotFollow(ours.Identity), theirs.Refusal))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return conn, nil
}

func (n *Network) establish(ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, greet func(*Conn) error) (*Conn, error) {
	conn := &Conn{network: n, socket: &socket{Conn: raw}}
	conn.secure = side(conn.socket, n.tls)
	if !n.track(conn) {
		conn.Close()
		return nil, net.ErrClosed
	}
	stop := context.AfterFunc(ctx, conn.Close)
	err := conn.secure.HandshakeContext(ctx)
	if err == nil {
		conn.socket.gathering = true
		conn.writer = bufio.NewWriter(conn.secure)
		err = greet(conn)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (n *Network) track(conn *Conn) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.conns[conn] = struct{}{}
	return !n.closed
}

func (n *Network) forget(conn *Conn) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	delete(n.conns, conn)
}

// Close closes the port, and then every connection: a peer that redials is refused at once.
func (n *Network) Close() {
	_ = n.listener.Close()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.closed = true
	for conn := range n.conns {
		_ = conn.socket.Close()
	}
}

// Wait returns once every handler has, after Close.
func (n *Network) Wait() { n.running.Wait() }
