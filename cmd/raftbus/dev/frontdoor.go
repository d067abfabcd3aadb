package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"raftbus/cluster/wait"
)

// holdLimit is how long a client waits for a node that takes connections at all.
const holdLimit = 10 * time.Second

// frontDoor has the ports that clients know. It passes each connection on to a node, unread.
type frontDoor struct {
	port      int
	listeners []net.Listener
	nodes     []*node
	turn      atomic.Uint32
}

func openFrontDoor(port int) (*frontDoor, error) {
	listeners, err := listenOnLoopback(port)
	if err != nil {
		return nil, fmt.Errorf("%w (is another broker running? --port picks another port)", err)
	}
	return &frontDoor{port: portOf(listeners[0]), listeners: listeners}, nil
}

// alsoOpen adds a port. Call it before serve.
func (d *frontDoor) alsoOpen(port int) error {
	if port == d.port {
		return nil
	}
	listeners, err := listenOnLoopback(port)
	d.listeners = append(d.listeners, listeners...)
	return err
}

// listenOnLoopback takes both loopback addresses or neither, since "localhost" may mean either.
func listenOnLoopback(port int) ([]net.Listener, error) {
	v4, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return nil, err
	}
	probe, noIPv6 := net.Listen("tcp", "[::1]:0")
	if noIPv6 == nil {
		_ = probe.Close()
		v6, err := net.Listen("tcp", "[::1]:"+strconv.Itoa(portOf(v4)))
		if err != nil {
			_ = v4.Close()
			return nil, err
		}
		return []net.Listener{v4, v6}, nil
	}
	return []net.Listener{v4}, nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func (d *frontDoor) close() {
	for _, listener := range d.listeners {
		_ = listener.Close()
	}
}

func (d *frontDoor) serve(ctx context.Context, nodes []*node) {
	d.nodes = nodes
	for _, listener := range d.listeners {
		go func() {
			for {
				conn, err := listener.Accept()
				if err == nil {
					go d.forward(ctx, conn.(*net.TCPConn))
				} else if errors.Is(err, net.ErrClosed) || !wait.For(ctx, startupPoll) {
					return
				}
			}
		}()
	}
}

func (d *frontDoor) forward(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, holdLimit)
	defer cancel()
	server := d.dial(ctx)
	for ; server == nil; server = d.dial(ctx) {
		if !wait.For(ctx, startupPoll) {
			return
		}
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

// dial takes the healthy nodes in turn. With none, any node will do: it can say what is wrong.
func (d *frontDoor) dial(ctx context.Context) *net.TCPConn {
	var healthy, others []*node
	for _, n := range d.nodes {
		if n.healthy.Load() {
			healthy = append(healthy, n)
		} else {
			others = append(others, n)
		}
	}
	turn := int(d.turn.Add(1) % (1 << 30))
	for _, candidates := range [][]*node{healthy, others} {
		for i := range candidates {
			if conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", candidates[(turn+i)%len(candidates)].addr); err == nil {
				return conn.(*net.TCPConn)
			}
		}
	}
	return nil
}
