package transport

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
)

var errShareUsed = errors.New("this namespace has its share of the connections that --max-connections allows on this node, and the rest are kept for others")

// slots bounds the open connections, and keeps one namespace from having them all.
type slots struct {
	limit int

	mu   sync.Mutex
	used int
	held map[string]int
}

func newSlots(limit int) *slots { return &slots{limit: limit, held: map[string]int{}} }

func (s *slots) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

func (s *slots) free() int { return s.limit - s.count() }

// slotConn is a socket that holds a slot until it is closed.
type slotConn struct {
	net.Conn
	// client is the peer, or the client that a trusted proxy or another node has named.
	client net.Addr
	slots  *slots
	// The lock of slots guards these two. A connection counts for the namespace of its latest request.
	namespace string
	closed    bool
}

// occupy returns nil if there is no free slot.
func (s *slots) occupy(conn net.Conn) *slotConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used == s.limit {
		return nil
	}
	s.used++
	return &slotConn{Conn: conn, client: conn.RemoteAddr(), slots: s}
}

// countFor lets any namespace have the first three quarters of the slots. If the node is shared,
// one of the rest goes only to a namespace that has fewer than are still free.
func (c *slotConn) countFor(namespace string, shared bool) error {
	s := c.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.closed || c.namespace == namespace {
		return nil
	}
	if free := s.limit - s.used + 1; shared && free <= s.limit/4 && s.held[namespace] >= free {
		return errShareUsed
	}
	c.leaveNamespace()
	c.namespace = namespace
	s.held[namespace]++
	return nil
}

func (c *slotConn) leaveNamespace() {
	if held := c.slots.held; held[c.namespace] > 1 {
		held[c.namespace]--
	} else {
		delete(held, c.namespace)
	}
}

func (c *slotConn) RemoteAddr() net.Addr { return c.client }

// CloseWrite passes on that of peekedConn.
func (c *slotConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *slotConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// release gives the slot back, also for a connection that stays open.
func (c *slotConn) release() {
	c.slots.mu.Lock()
	defer c.slots.mu.Unlock()
	if !c.closed {
		c.closed = true
		c.slots.used--
		c.leaveNamespace()
	}
}

// routeFor counts a connection for its namespace before it waits for a route, so that
// the clients of a namespace that is down cannot fill the node.
func (s *Server) routeFor(ctx context.Context, visit Visit, v visitor) (Route, error) {
	// A node that has yet to hear of a namespace takes its clients for those of default.
	if visit.Passed != "" && cmp.Or(Pick(s.namespaces, visit.Hosts...), visit.Passed) != visit.Passed {
		return Route{}, errOtherNamespace
	}
	if !v.scraper {
		namespace := s.namespaceOf(visit)
		if err := v.slot.countFor(namespace, s.namespaces.Several()); err != nil {
			return Route{Namespace: namespace}, err
		}
	}
	return s.namespaces.Route(ctx, visit)
}
