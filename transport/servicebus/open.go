package servicebus

import "raftbus/transport/amqp"

// offeredCapabilities are those of every connection.
var offeredCapabilities = []string{}

// Open implements amqp.Handler.
func (c *connection) Open(accept func(amqp.Offer)) {
	c.decoder = decoderOf(c.amqp.Peer.Properties)
	accept(amqp.Offer{Capabilities: offeredCapabilities})
}
