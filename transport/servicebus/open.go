package servicebus

import "raftbus/transport/amqp"

// offeredCapabilities are those of every connection.
var offeredCapabilities = []string{}

// Open implements amqp.Handler.
func (c *connection) Open(accept func(amqp.Offer)) {
	accept(amqp.Offer{Capabilities: offeredCapabilities})
}
