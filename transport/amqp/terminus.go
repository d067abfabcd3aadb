package amqp

import (
	"fmt"

	"raftbus/transport/amqp/wire"
)

// Terminus is what a peer asks of the server's end of a link, beyond its address and filter:
// of the source if the peer receives, and otherwise of the target.
//
// Durability and expiry are left out. They concern only the link's own state, and the answer says that none is kept.
type Terminus struct {
	// Dynamic asks the server to create a node.
	Dynamic      bool
	Capabilities []string

	// Only a source has these.
	DistributionMode string
	DefaultOutcome   wire.Descriptor
	Outcomes         []string
}

func (l *Link) decodeTermini(fields *wire.Items) {
	_, list := fields.Typed(wire.Described).Composite()
	source := list.Items()
	l.Source = decodeAddress(&source)
	if l.PeerReceives {
		l.decodeSource(&source)
	}
	fields.Fail(source.Err())

	descriptor, list := fields.Typed(wire.Described).Composite()
	target := list.Items()
	l.Coordinator = descriptor == wire.Coordinator
	if !l.Coordinator {
		l.Target = decodeAddress(&target)
	}
	if !l.PeerReceives {
		if !l.Coordinator {
			l.Terminus.Dynamic = decodeDynamic(&target)
		}
		l.Terminus.Capabilities = decodeSymbols(&target)
	}
	fields.Fail(target.Err())
}

func (l *Link) decodeSource(source *wire.Items) {
	l.Terminus.Dynamic = decodeDynamic(source)
	l.Terminus.DistributionMode = source.Text()
	l.Filter = keepMap(source)
	l.Terminus.DefaultOutcome, _ = source.Typed(wire.Described).Composite()
	l.Terminus.Outcomes = decodeSymbols(source)
	l.Terminus.Capabilities = decodeSymbols(source)
}

// decodeDynamic reads the five fields that follow the address in both a source and a target.
func decodeDynamic(terminus *wire.Items) bool {
	terminus.Skip(3) // durable, expiry-policy, timeout
	dynamic := terminus.Bool()
	terminus.Skip(1) // dynamic-node-properties
	return dynamic
}

// decodeAddress takes binary too, which some clients write for an address held as bytes.
func decodeAddress(terminus *wire.Items) string {
	address := terminus.Next()
	if address.Type() == wire.Binary {
		return string(address.Bytes())
	}
	return address.Text()
}

// decodeSymbols reads a field that may hold no symbol, one, or an array of them.
func decodeSymbols(fields *wire.Items) (symbols []string) {
	const most = 64
	value := fields.Next()
	if value.IsText() {
		return []string{value.Text()}
	}
	items := value.Items()
	if items.Len() > most {
		items.Fail(fmt.Errorf("a terminus lists more than %d capabilities or outcomes", most))
	}
	for items.More() {
		symbols = append(symbols, items.Text())
	}
	fields.Fail(items.Err())
	return symbols
}
