package servicebus

import (
	"context"
	"crypto/x509"

	"raftbus/broker"
	"raftbus/transport/amqp"
)

// peerOf describes a connection to the broker.
func peerOf(conn *amqp.Conn) broker.Peer {
	return broker.Peer{Address: conn.RemoteAddr().String(), Protocol: broker.AMQP, Disconnect: func(reason *broker.Error) {
		// What is posted would never run for a peer that has stopped reading.
		conn.After(0, func() { conn.Close(&amqp.Error{Condition: amqp.ConnectionForced, Description: reason.Text}) })
	}}
}

// SignIn implements amqp.Handler.
func (c *connection) SignIn(rule, key string, done func(bool)) {
	c.signIn(func(ctx context.Context) error { return c.client.Credentials.AddKey(ctx, rule, key) }, done)
}

// SignInWithCertificate implements amqp.CertificateHandler.
func (c *connection) SignInWithCertificate(chain []*x509.Certificate, done func(bool)) {
	c.signIn(func(ctx context.Context) error { return c.client.Credentials.AddCertificate(ctx, chain) }, done)
}

func (c *connection) signIn(present func(context.Context) error, done func(bool)) {
	c.call(c.ctx, operationTimeout, present, func(err error) {
		switch {
		case err == nil:
			c.amqp.Account().Trust()
			done(true)
		case broker.HasCode(err, broker.Unauthorized):
			done(false)
		case broker.HasCode(err, broker.Busy):
			// SASL has no room for a reason, so the client gets it in place of the answer to its open frame.
			c.turnedAway = refusal(err)
			done(true)
		default:
			// The credential may well be right, and a client that is told otherwise gives up.
			c.amqp.Close(refusal(err))
		}
	})
}
