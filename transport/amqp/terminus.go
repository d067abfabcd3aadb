package amqp

import (
	"cmp"
	"fmt"

	"raftbus/transport/amqp/wire"
)

// ExpiresNever is the expiry policy of a terminus that outlives its link.
const ExpiresNever = "never"

// Terminus is what a peer asks of the server's end of a link, beyond its address and filter:
// of the source if the peer receives, and otherwise of the target.
type Terminus struct {
	// Absent is set if the peer sent none at all, which asks for the one that an earlier link of the same name left.
	Absent bool
	// Durable asks that the terminus be stored. Expiry is the policy that says when it ends, or empty.
	Durable bool
	Expiry  string
	// Dynamic asks the server to create a node. NodeProperties is a map or null.
	Dynamic        bool
	NodeProperties wire.Value
	Capabilities   []string

	// Only a source has these.
	DistributionMode string
	// DefaultOutcome is for deliveries that get no other. It has no error and no annotations, and the answer repeats it.
	DefaultOutcome State
	Outcomes       []string
}

func (l *Link) decodeTermini(fields *wire.Items) {
	_, list := fields.Typed(wire.Described).Composite()
	source := list.Items()
	l.Source = decodeAddress(&source)
	if l.PeerReceives {
		l.Terminus.Absent = list.IsNull()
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
		l.Terminus.Absent = list.IsNull()
		if !l.Coordinator {
			l.Terminus.decodeLifetime(&target)
		}
		l.Terminus.Capabilities = decodeSymbols(&target)
	}
	fields.Fail(target.Err())
}

func (l *Link) decodeSource(source *wire.Items) {
	l.Terminus.decodeLifetime(source)
	l.Terminus.DistributionMode = source.Text()
	l.Filter = keepMap(source)
	var given State
	given.decode(source)
	l.Terminus.DefaultOutcome = State{Outcome: given.Outcome, DeliveryFailed: given.DeliveryFailed, UndeliverableHere: given.UndeliverableHere}
	l.Terminus.Outcomes = decodeSymbols(source)
	l.Terminus.Capabilities = decodeSymbols(source)
}

// decodeLifetime reads the five fields that follow the address in both a source and a target.
func (t *Terminus) decodeLifetime(fields *wire.Items) {
	t.Durable = fields.Next().Bits() != 0
	t.Expiry = fields.Next().Text()
	fields.Skip(1) // timeout
	if t.Dynamic = fields.Bool(); t.Dynamic {
		t.NodeProperties = keepMap(fields)
	} else {
		fields.Skip(1)
	}
}

// encodeTermini repeats the address of the peer's end, and gives the server's end what the answer says.
func (l *Link) encodeTermini(e *wire.Encoder, answer *Answer) {
	ofSource, ofTarget := answer, &Answer{}
	if !l.PeerReceives {
		ofSource, ofTarget = ofTarget, ofSource
	}
	source := e.Composite(wire.Source)
	ofSource.encodeNode(e, l.Source)
	encodeOptional(e, ofSource.DistributionMode, e.Symbol)
	e.Raw(ofSource.Filter)
	l.Terminus.DefaultOutcome.encode(e, minFrameSize)
	e.Null()
	encodeSymbols(e, ofSource.Capabilities)
	e.End(source)
	if l.Coordinator {
		coordinator := e.Composite(wire.Coordinator)
		e.Symbols([]string{"amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"})
		e.End(coordinator)
		return
	}
	target := e.Composite(wire.Target)
	ofTarget.encodeNode(e, l.Target)
	encodeSymbols(e, ofTarget.Capabilities)
	e.End(target)
}

// encodeNode writes the six fields with which both a source and a target begin.
func (a *Answer) encodeNode(e *wire.Encoder, asked string) {
	encodeOptional(e, cmp.Or(a.Address, asked), e.String)
	if a.Durable {
		const configuration = 1 // The state of unsettled deliveries is not kept.
		e.Uint(configuration)
		e.Symbol(ExpiresNever)
	} else {
		e.Nulls(2)
	}
	e.Null()
	if a.Dynamic {
		e.Bool(true)
	} else {
		e.Null()
	}
	e.Null()
}

func encodeOptional(e *wire.Encoder, text string, encode func(string)) {
	if text == "" {
		e.Null()
	} else {
		encode(text)
	}
}

func encodeSymbols(e *wire.Encoder, symbols []string) {
	if len(symbols) == 0 {
		e.Null()
	} else {
		e.Symbols(symbols)
	}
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
		items.Fail(fmt.Errorf("it lists more than %d capabilities or outcomes", most))
	}
	for items.More() {
		symbols = append(symbols, items.Text())
	}
	fields.Fail(items.Err())
	return symbols
}
