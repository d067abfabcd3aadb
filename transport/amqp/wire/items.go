package wire

import (
	"errors"
	"fmt"
	"math"
)

// Items reads the fields of a list, the elements of an array, or the keys and values of a map in turn.
// Past the end every item is null, as AMQP has it for the fields of a list. The first error ends the reading.
type Items struct {
	data    []byte
	err     error
	left    int
	array   bool
	element byte
}

// Items opens a list, map or array. Null has no items.
func (v Value) Items() Items {
	if v.kind == Null || v.code == codeList0 {
		return Items{}
	}
	if v.kind != List && v.kind != Map && v.kind != Array {
		return Items{err: fmt.Errorf("found a %s in place of a list, map or array", v.kind)}
	}
	count, data, ok := cutSize(v.code, v.data)
	switch {
	case !ok:
		return Items{err: errTruncated}
	case v.kind == Array:
		return openArray(count, data)
	case count > uint64(len(data)):
		return Items{err: errTruncated}
	case v.kind == Map && count%2 != 0:
		return Items{err: errors.New("a map has a key without a value")}
	}
	return Items{data: data, left: int(count)}
}

// openArray passes over the elements' descriptors: Next gives the values that they describe.
func openArray(count uint64, data []byte) Items {
	for len(data) > 0 && data[0] == codeDescribed {
		var err error
		if _, data, err = Cut(data[1:]); err != nil {
			return Items{err: err}
		}
	}
	if count == 0 {
		return Items{}
	}
	if len(data) == 0 || count > uint64(max(len(data), maxEmptyElements)) {
		return Items{err: errTruncated}
	}
	return Items{data: data[1:], left: int(count), array: true, element: data[0]}
}

// More reports whether an item is left.
func (items *Items) More() bool { return items.left > 0 }

// Len is the number of items left.
func (items *Items) Len() int { return items.left }

// Err is the first error met.
func (items *Items) Err() error { return items.err }

// Fail ends the reading with an error, unless that is nil or there is one already.
func (items *Items) Fail(err error) {
	if items.err == nil && err != nil {
		items.err, items.left = err, 0
	}
}

// Next reads an item of any type.
func (items *Items) Next() Value {
	if items.left == 0 {
		return Value{}
	}
	items.left--
	var value Value
	var err error
	if items.array {
		value, items.data, err = cutContent(items.element, items.data)
	} else {
		value, items.data, err = cut(items.data, 0)
	}
	items.Fail(err)
	return value
}

// Skip passes over some items.
func (items *Items) Skip(count int) {
	for range count {
		items.Next()
	}
}

// Typed reads an item that must be null or of the given type. Strings and symbols stand in for each other.
func (items *Items) Typed(want Type) Value {
	value := items.Next()
	if value.kind == want || value.kind == Null || value.IsText() && (want == String || want == Symbol) {
		return value
	}
	items.Fail(fmt.Errorf("found a %s in place of a %s", value.kind, want))
	return Value{}
}

// Bool reads a boolean. Null is false.
func (items *Items) Bool() bool { return items.Typed(Bool).Bits() != 0 }

// Text copies a string or symbol. Null is empty.
func (items *Items) Text() string { return items.Typed(String).Text() }

// OptionalUint reads an integer of any width that fits 32 bits, and reports whether it was there.
func (items *Items) OptionalUint() (uint32, bool) {
	value := items.Next()
	if value.kind == Null {
		return 0, false
	}
	number, ok := value.Int()
	if !ok || number < 0 || number > math.MaxUint32 {
		items.Fail(fmt.Errorf("found a %s in place of a uint", value.kind))
		return 0, false
	}
	return uint32(number), true
}

// UintOr reads a field that has a default.
func (items *Items) UintOr(absent uint32) uint32 {
	if number, ok := items.OptionalUint(); ok {
		return number
	}
	return absent
}

// Uint reads a mandatory field.
func (items *Items) Uint(name string) uint32 {
	number, ok := items.OptionalUint()
	if !ok {
		items.Fail(fmt.Errorf("the mandatory field %s is missing", name))
	}
	return number
}
