package servicebus

import (
	"raftbus/fsm/message"
	"raftbus/transport/amqp/wire"
)

// A decimal or a char can also lie inside a body, an annotation, or a property that is a list or a map.
// The libraries of Go and Python fail on it there too. Every other client gets those parts as they were sent.

// adaptNested is adapt for the body, the annotations and the footer.
// A body that is streamed from the store is never in memory as a whole, and stays as it is.
func (d decoder) adaptNested(m *message.Message) {
	if m.Format == message.Sections {
		m.Body, _ = d.readableEncoding(m.Body)
	}
	if len(m.Passthrough) == 0 {
		return
	}
	var extra passthrough
	extra.decode(m.Passthrough)
	anyChanged := false
	for _, field := range [...]*[]byte{&extra.deliveryAnnotations, &extra.annotations, &extra.footer} {
		var changed bool
		*field, changed = d.readableEncoding(*field)
		anyChanged = anyChanged || changed
	}
	if anyChanged {
		m.Passthrough = extra.encode()
	}
}

// readableEncoding is readable for every decimal and char in a row of valid values. It copies them only if there is one.
func (d decoder) readableEncoding(encoded []byte) (_ []byte, changed bool) {
	for v := range wire.Values(encoded) {
		changed = changed || holdsDecimalOrChar(v)
	}
	if !changed {
		return encoded, false
	}
	var e wire.Encoder
	for v := range wire.Values(encoded) {
		d.writeReadable(&e, v)
	}
	return e.Buffer, true
}

func holdsDecimalOrChar(v wire.Value) bool {
	switch v.Type() {
	case wire.Decimal, wire.Char:
		return true
	case wire.Described:
		_, inner := v.Described()
		return holdsDecimalOrChar(inner)
	case wire.List, wire.Map, wire.Array:
		for items := v.Items(); items.More(); {
			item := items.Next()
			if holdsDecimalOrChar(item) {
				return true
			}
			if v.Type() == wire.Array && (item.Type() < wire.List || len(item.Bytes()) == 0) {
				// The other elements are of the same type. A few bytes can stand for a thousand of them.
				break
			}
		}
	default:
	}
	return false
}

// writeReadable makes a list of an array that it changes, since the elements may then differ in type.
func (d decoder) writeReadable(e *wire.Encoder, v wire.Value) {
	switch kind := v.Type(); {
	case kind == wire.Decimal || kind == wire.Char:
		encodeValue(e, d.readable(decodeValue(v)))
	case !holdsDecimalOrChar(v):
		e.Value(v)
	case kind == wire.Described:
		descriptor, inner := v.Described()
		e.DescribeBy(descriptor)
		d.writeReadable(e, inner)
	default:
		var mark wire.Mark
		if kind == wire.Map {
			mark = e.Map()
		} else {
			mark = e.List()
		}
		for items := v.Items(); items.More(); {
			d.writeReadable(e, items.Next())
		}
		e.End(mark)
	}
}
