package transport

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"
)

// webSocketMessageBytes is the most that one outgoing message holds: the largest AMQP frame.
const webSocketMessageBytes = 64 << 10

func isWebSocket(r *http.Request) bool {
	return strings.EqualFold(strings.TrimSuffix(r.URL.Path, "/"), webSocketPath)
}

// serveWebSocket carries AMQP in binary messages.
func (s *Server) serveWebSocket(w http.ResponseWriter, r *http.Request, v visitor) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       []string{"amqp", "AMQPWSB10"},
		InsecureSkipVerify: true, // checkPage judges the origin, once the namespace is known.
	})
	if err != nil {
		return // Accept has answered.
	}
	// The connection outlives the request's context, so that a shutdown can say goodbye.
	outer := websocket.NetConn(context.WithoutCancel(r.Context()), socket, websocket.MessageBinary)
	closing := make(chan struct{})
	tunnel := &tunnelConn{Conn: outer, beginClose: sync.OnceFunc(func() { close(closing) })}
	v.page = pageOf(r)
	go s.serveAMQP(s.newAMQPConn(&peekedConn{Conn: tunnel}, v))
	<-closing
	_ = outer.Close()
}

// tunnelConn is a WebSocket as AMQP needs it. It has no buffers, which every connection would keep while it is idle.
type tunnelConn struct {
	net.Conn
	beginClose func()
}

func (c *tunnelConn) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, webSocketMessageBytes) {
		count, err := c.Conn.Write(piece)
		written += count
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close does not wait, whereas that of a WebSocket gives the client seconds to answer.
func (c *tunnelConn) Close() error {
	c.beginClose()
	return nil
}
