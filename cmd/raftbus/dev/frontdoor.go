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

// frontDoor is the one port that clients know. It passes each connection on to a node, unread.
type frontDoor struct {
	port      int
	listeners []net.Listener
	nodes     []*node
	turn      atomic.Uint32
}

// openFrontDoor listens on both loopback addresses, since "localhost" may mean either.
func openFrontDoor(port int) (*frontDoor, error) {
	taken := func(err error) error {
		return fmt.Errorf("%w (is another broker running? --port picks another port)", err)
	}
	v4, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return nil, taken(err)
	}
	d := &frontDoor{port: v4.Addr().(*net.TCPAddr).Port, listeners: []net.Listener{v4}}
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil {
		_ = probe.Close()
		v6, err := net.Listen("tcp", "[::1]:"+strconv.Itoa(d.port))
		if err != nil {
			d.close()
			return nil, taken(err)
		}
		d.listeners = append(d.listeners, v6)
	}
	return d, nil
}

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
