package servicebus

import "raftbus/transport/amqp"

// offeredCapabilities are those of every connection.
var offeredCapabilities = []string{}

// Open implements amqp.Handler.
func (c *connection) Open(accept func(amqp.Offer)) {
	if c.turnedAway != nil {
		c.amqp.Close(c.turnedAway)
		return
	}
	c.decoder = decoderOf(c.amqp.Peer.Properties)
	accept(amqp.Offer{Capabilities: offeredCapabilities})
}
