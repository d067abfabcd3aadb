package servicebus

import (
	"slices"

	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

const noLocalFilter wire.Descriptor = 0x0000468C_00000003

var (
	// JMS clients describe their destination by capabilities. The rest are a coordinator's.
	knownCapabilities = []string{
		capabilityQueue, capabilityTopic, capabilityTemporaryQueue, capabilityTemporaryTopic, capabilityShared, capabilityGlobal,
		"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn",
	}
	knownOutcomes = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}
)

func unsupported(format string, arguments ...any) *amqp.Error {
	return amqp.Errorf(amqp.NotImplemented, format, arguments...)
}

// checkTerminus refuses a link that asks for something that raftbus does not do. The specification
// lets a server leave such a wish out of its answer instead, but clients do not look there: one that
// means to browse, or to select, would go on to consume every message.
func checkTerminus(link *amqp.Link, path model.Path) *amqp.Error {
	asked := &link.Terminus
	for _, capability := range asked.Capabilities {
		if !slices.Contains(knownCapabilities, capability) {
			return unsupported("The capability %.100q is not supported. Attach to a queue, topic or subscription that exists.", capability)
		}
	}
	if hasCapability(link, capabilityShared, capabilityGlobal) && !isSubscriber(link, path) {
		return unsupported(`The capability "shared", like "global", is only for a source that has a topic's address and the capability "topic".`)
	}
	if mode := asked.DistributionMode; mode != "" && mode != "move" && (mode != copyMode || !readsEntity(link)) {
		return unsupported("The distribution-mode %.100q is not supported. A link to an entity can have move, or copy to browse it.", mode)
	}
	for _, outcome := range asked.Outcomes {
		if !slices.Contains(knownOutcomes, outcome) {
			return unsupported("The outcome %.100q is not supported.", outcome)
		}
	}
	return checkFilters(link)
}

func checkFilters(link *amqp.Link) *amqp.Error {
	for filters := link.Filter.Items(); filters.More(); {
		name, filter := filters.Next(), filters.Next()
		if descriptor, _ := filter.Composite(); descriptor == noLocalFilter {
			return unsupported(`The filter "no-local", which is JMS's noLocal, is not supported, as on Service Bus.`)
		}
		if known := isSessionFilter(name) || isSelectorFilter(filter) && readsEntity(link); !known {
			return unsupported("The filter %.100q is not supported. A link to an entity can name a session, or have a JMS selector.", name.Text())
		}
	}
	return nil
}
