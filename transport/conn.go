package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"raftbus/cluster/memory/fairshare"
	"raftbus/transport/inflow"
)

// peekedConn gives back the bytes that were read to recognise its protocol.
type peekedConn struct {
	net.Conn
	unread []byte
}

// peek reads four bytes, fewer than any protocol's first message has.
func peek(conn net.Conn) (*peekedConn, error) {
	first := make([]byte, 4)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, err
	}
	return &peekedConn{Conn: conn, unread: first}, nil
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.unread = nil // A greeting can be large.
	}
	return n, nil
}

// CloseWrite lets a protocol end its side and still read the client's last bytes.
func (c *peekedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// webConn is a connection that speaks HTTP.
type webConn struct {
	net.Conn
	visitor visitor
	// headers is charged for all that is read until pastHeaders is set.
	headers     *inflow.Buffer
	pastHeaders atomic.Bool
}

func newWebConn(conn net.Conn, v visitor, headers *fairshare.Pool) *webConn {
	c := &webConn{Conn: conn, visitor: v}
	c.headers = inflow.NewBuffer(headers, usualHeaderBytes, func() { _ = c.Close() })
	return c
}

// Write has a deadline of its own. One for the whole response would cut off long polls and
// downloads, and none would let a client that stops reading stay for ever.
func (c *webConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout))
	return c.Conn.Write(p)
}

// connQueue is the listener from which the HTTP server takes its connections.
type connQueue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue() *connQueue {
	return &connQueue{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) put(conn *webConn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return &net.TCPAddr{} }
