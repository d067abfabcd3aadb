package servicebus

import (
	"context"
	"slices"
	"time"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

const (
	// soleConnection makes the container id a client id, which one connection in the cluster can have at a time.
	soleConnection = "sole-connection-for-container"

	// A client that lost its network comes back while its old connection still seems open. So a connection with a client id
	// is asked for a frame in every clientIDHeartbeat, and is closed if another asks for the id and it then sends none.
	clientIDHeartbeat = 8 * time.Second
	clientIDSilence   = 10 * time.Second
)

// offeredCapabilities are those of every connection.
var offeredCapabilities = []string{"SHARED-SUBS", anonymousRelay, delayedDelivery}

// Open implements amqp.Handler.
func (c *connection) Open(accept func(amqp.Offer)) {
	if c.turnedAway != nil {
		c.amqp.Close(c.turnedAway)
		return
	}
	peer := &c.amqp.Peer
	c.decoder, c.jms = decoderOf(peer.Properties), jmsSettingsOf(peer)
	if slices.Contains(peer.DesiredCapabilities, soleConnection) && c.client.MayUseClientID() {
		c.openWithClientID(accept)
	} else {
		accept(amqp.Offer{Capabilities: offeredCapabilities})
	}
}

func (c *connection) openWithClientID(accept func(amqp.Offer)) {
	options := broker.UseOptions{
		OnLost: func(*broker.Error) {
			c.amqp.PostUrgently(func() {
				c.closing = amqp.Errorf(amqp.DetachForced, "The connection has lost its client id, because this node lost touch with the cluster. Connect again.")
				c.close()
			})
		},
		OnContested: func() { c.amqp.After(0, c.giveWayIfGone) },
	}
	c.call(c.ctx, operationTimeout, func(ctx context.Context) error {
		use, err := c.client.UseClientID(ctx, c.jms.clientID, options)
		if err == nil {
			// The context ends after the links, so the next user of the id finds its subscriptions free.
			context.AfterFunc(c.ctx, func() { use.End(nil) })
		}
		return err
	}, func(err error) {
		switch {
		case err == nil:
			accept(amqp.Offer{Capabilities: append([]string{soleConnection}, offeredCapabilities...), IdleTimeout: clientIDHeartbeat})
		case broker.HasCode(err, model.InUse), broker.HasCode(err, model.InvalidArgument):
			c.amqp.Close(&amqp.Error{Condition: amqp.InvalidField, Description: err.Error(), Field: "container-id"})
		default:
			c.amqp.Close(amqp.Errorf(amqp.ConnectionForced, "%s", err))
		}
	})
}

// giveWayIfGone frees the client id for the connection that has asked for it, unless this one's client is still there and has a right.
func (c *connection) giveWayIfGone() {
	if c.client.Credentials.AllRevoked() {
		c.amqp.Close(amqp.Errorf(amqp.UnauthorizedAccess, "The connection's key or token is no longer valid, and another has asked for its client id."))
		return
	}
	c.amqp.CloseIfSilent(clientIDSilence, amqp.Errorf(amqp.ConnectionForced, "The connection was silent, and another has asked for its client id."))
}
