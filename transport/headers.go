package transport

import (
	"bytes"
	"errors"
	"net"
	"net/http"
)

const (
	// defaultHeaderBytes is the default of Config.HeaderBytes.
	defaultHeaderBytes = 64 << 20
	// usualHeaderBytes covers the largest token and what a browser adds. It is part of what any connection needs.
	usualHeaderBytes = 12 << 10
	// headerLineBytes is what a line costs beyond its text, once the server has put it into a map.
	headerLineBytes = 128
)

var errNoRoomForHeaders = errors.New("this node's memory for the headers of requests is in use")

// Read charges what may be headers until their request has ended.
func (c *webConn) Read(p []byte) (int, error) {
	count, err := c.Conn.Read(p)
	if c.pastHeaders.Load() {
		return count, err
	}
	text, _, _ := bytes.Cut(p[:count], []byte("\r\n\r\n"))
	if !c.headers.Grow(int64(len(text) + headerLineBytes*bytes.Count(text, []byte("\n")))) {
		// The server takes this type of error for a lost connection, and any other for a malformed request.
		return 0, &net.OpError{Op: "read", Err: errNoRoomForHeaders}
	}
	return count, err
}

func (c *webConn) Close() error {
	c.headers.Close()
	c.headers.Release()
	return c.Conn.Close()
}

// awaitNextHeaders is the server's ConnState.
func awaitNextHeaders(conn net.Conn, state http.ConnState) {
	if c := conn.(*webConn); state == http.StateIdle {
		c.headers.Release()
		c.pastHeaders.Store(false)
	}
}
