package servicebus

import (
	"context"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

// attachDynamic creates a temporary queue or topic, which is deleted when this link ends.
func (c *connection) attachDynamic(link *amqp.Link) {
	if err := checkDynamic(link); err != nil {
		link.Detach(err)
		return
	}
	kind := model.Queue
	if hasCapability(link, capabilityTopic, capabilityTemporaryTopic) {
		kind = model.Topic
	}
	c.openWithUse(link, func(ctx context.Context, options broker.UseOptions) (*broker.Use, error) {
		return c.client.CreateTemporary(ctx, kind, options)
	}, func(path model.Path) {
		link.Describe(amqp.Answer{Address: path.String(), Dynamic: true, Capabilities: link.Terminus.Capabilities, Filter: selectorAnswer(link)})
		c.attachEntity(link, path)
	})
}

func checkDynamic(link *amqp.Link) *amqp.Error {
	const deleteOnClose, deleteOnCloseName = 0x2b, "amqp:delete-on-close:list"
	if isDurable(link) {
		return unsupported("A dynamic node ends with its link, so it cannot be durable or never expire. Create a queue, and attach to its name.")
	}
	for properties := link.Terminus.NodeProperties.Items(); properties.More(); {
		name := properties.Next()
		policy, _ := properties.Next().Described()
		if !name.Is("lifetime-policy") || policy.Bits() != deleteOnClose && !policy.Is(deleteOnCloseName) {
			return unsupported("The property %.100q of a dynamic node is not supported: the only one is the lifetime-policy delete-on-close.", name.Text())
		}
	}
	return nil
}

// openWithUse begins a use that lasts as long as the link, and then calls begun with the path of its entity.
func (c *connection) openWithUse(link *amqp.Link, begin func(context.Context, broker.UseOptions) (*broker.Use, error), begun func(model.Path)) {
	options := broker.UseOptions{OnLost: c.detacher(link)}
	var use *broker.Use
	c.openLink(link, operationTimeout, func(ctx context.Context) (err error) {
		use, err = begin(ctx, options)
		return err
	}, func() {
		if link.Ended() {
			use.End(nil)
			return
		}
		// Whoever has closed the link expects that its entity is free, or gone, on every node.
		onDetach(link, func() { use.End(link.DelayDetach()) })
		begun(use.Path())
	})
}
