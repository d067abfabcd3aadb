package transport

import (
	"errors"
	"log/slog"
	"net"
	"time"

	"raftbus/transport/amqp"
)

// newRefuser returns the AMQP server for connections that are turned away. It goes far enough
// to give the reason as the answer to an attach, which is where the SDKs report one.
func newRefuser(log *slog.Logger) *amqp.Server {
	limits := amqp.DefaultLimits()
	limits.TimeToAuthenticate = handshakeTimeout
	// Nothing that a refused client sends is worth much memory.
	limits.ReadAheadBytes, limits.FrameBytes = 0, 1<<20
	return amqp.NewServer("raftbus", limits, log)
}

func (s *Server) refuseAMQP(socket net.Conn, reason error) {
	condition := amqp.UnauthorizedAccess
	if errors.Is(reason, errTooMany) {
		// The SDKs retry after this one.
		condition = "com.microsoft:server-busy"
	}
	s.refuser.Serve(socket, func(conn *amqp.Conn) amqp.Handler {
		return refusal{conn: conn, reason: amqp.Errorf(condition, "Connection refused: %v.", reason)}
	})
}

type refusal struct {
	conn   *amqp.Conn
	reason *amqp.Error
}

// SignIn looks at no key, so that a refused address cannot try any.
func (refusal) SignIn(_, _ string, done func(ok bool)) { done(true) }

func (refusal) Open(accept func(amqp.Offer)) { accept(amqp.Offer{}) }

func (r refusal) Attach(link *amqp.Link) {
	link.Detach(r.reason)
	r.conn.After(time.Second, func() { r.conn.Close(amqp.Errorf(amqp.ConnectionForced, "%s", r.reason.Description)) })
}

func (refusal) Closed() {}
