package transport

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"
)

// webSocketMessageBytes is the most that one outgoing message holds: the largest AMQP frame.
const webSocketMessageBytes = 64 << 10

func isWebSocket(r *http.Request) bool {
	return strings.EqualFold(strings.TrimSuffix(r.URL.Path, "/"), webSocketPath)
}

// serveWebSocket carries AMQP in binary messages. A pipe stands between the two, because a
// deadline on the library's net.Conn destroys the socket, and the last frames with it.
func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       []string{"amqp", "AMQPWSB10"},
		InsecureSkipVerify: true, // checkBrowser has judged the origin.
	})
	if err != nil {
		return // Accept has answered.
	}
	// The connection outlives the request's context, so that a shutdown can say goodbye.
	outer := websocket.NetConn(context.WithoutCancel(r.Context()), socket, websocket.MessageBinary)
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, outer)
		_ = far.Close()
	}()
	go s.serveAMQP(&tunnelConn{Conn: near, outer: outer})
	_, _ = io.CopyBuffer(outer, far, make([]byte, webSocketMessageBytes))
	_ = far.Close()
	_ = outer.Close()
}

// tunnelConn is the end of a pipe, with the addresses of the connection that feeds it.
type tunnelConn struct {
	net.Conn
	outer net.Conn
}

func (c *tunnelConn) LocalAddr() net.Addr  { return c.outer.LocalAddr() }
func (c *tunnelConn) RemoteAddr() net.Addr { return c.outer.RemoteAddr() }
