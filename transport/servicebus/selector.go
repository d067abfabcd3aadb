package servicebus

import (
	"iter"
	"strings"

	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

// A selector is known by its descriptor, which is a code or a symbol. Its key in the filter set is the client's own choice.
const (
	selectorFilterCode wire.Descriptor = 0x0000468C_00000004
	selectorFilterName                 = "apache.org:selector-filter:string"
)

func isSelectorFilter(filter wire.Value) bool {
	descriptor, _ := filter.Described()
	return descriptor.Is(selectorFilterName) || descriptor.Type() == wire.Ulong && wire.Descriptor(descriptor.Bits()) == selectorFilterCode
}

// selectorOf gives a link's JMS selector, which is empty if there is none.
func selectorOf(link *amqp.Link) (selector string, err *amqp.Error) {
	found := false
	for _, filter := range selectorFilters(link) {
		switch _, content := filter.Described(); {
		case found:
			return "", amqp.Errorf(conditionArgumentError, "A link can have only one selector. Join them with AND.")
		case !content.IsText():
			return "", amqp.Errorf(conditionArgumentError, "The selector is a %s, and must be a string.", content.Type())
		default:
			selector, found = content.Text(), true
		}
	}
	return selector, nil
}

// selectorAnswer is the filter set that tells a client that its selector is in force, or nil if it has none.
func selectorAnswer(link *amqp.Link) []byte {
	for name, filter := range selectorFilters(link) {
		var e wire.Encoder
		entries := e.Map()
		e.Value(name)
		e.Value(filter)
		e.End(entries)
		return e.Buffer
	}
	return nil
}

func selectorFilters(link *amqp.Link) iter.Seq2[wire.Value, wire.Value] {
	return func(visit func(name, filter wire.Value) bool) {
		for filters := link.Filter.Items(); filters.More(); {
			if name, filter := filters.Next(), filters.Next(); isSelectorFilter(filter) && !visit(name, filter) {
				return
			}
		}
	}
}

// readsEntity is false for the reply links of $cbs and $management, which can neither select nor browse.
func readsEntity(link *amqp.Link) bool {
	path := pathOf(link.Source)
	_, isManagement := cutManagement(path)
	return !isManagement && !strings.EqualFold(path, tokenNode)
}
