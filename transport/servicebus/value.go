package servicebus

import (
	"errors"
	"fmt"

	"raftbus/fsm/message"
	"raftbus/transport/amqp/wire"
)

// The described types of .NET that Service Bus knows in application properties.
const (
	uriType            = "com.microsoft:uri"
	timeSpanType       = "com.microsoft:timespan"
	dateTimeOffsetType = "com.microsoft:datetime-offset"
)

// maxProperties is more than fit in the broker's limit on their size. It bounds the memory spent on finding that out.
const maxProperties = 32_768

var kindOfType = [...]message.Kind{
	wire.Null: message.Null, wire.Bool: message.Bool,
	wire.Ubyte: message.Uint8, wire.Ushort: message.Uint16, wire.Uint: message.Uint32, wire.Ulong: message.Uint64,
	wire.Byte: message.Int8, wire.Short: message.Int16, wire.Int: message.Int32, wire.Long: message.Int64,
	wire.Float: message.Float32, wire.Double: message.Float64, wire.Decimal: message.Decimal,
	wire.Char: message.Char, wire.Timestamp: message.Timestamp, wire.UUID: message.UUID,
	wire.Binary: message.Binary, wire.String: message.String, wire.Symbol: message.Symbol,
	wire.List: message.Opaque, wire.Map: message.Opaque, wire.Array: message.Opaque, wire.Described: message.Opaque,
}

// decodeValue copies a value that has been validated.
func decodeValue(v wire.Value) message.Value {
	switch kind := kindOfType[v.Type()]; {
	case kind == message.Bool:
		return message.BoolValue(v.Bits() != 0)
	case kind < message.String:
		return message.Value{Kind: kind, Bits: v.Bits()}
	case kind != message.Opaque:
		return message.Value{Kind: kind, Text: string(v.Bytes())}
	}
	switch descriptor, inner := v.Described(); {
	case descriptor.Is(uriType) && inner.Type() == wire.String:
		return message.Value{Kind: message.URI, Text: inner.Text()}
	case descriptor.Is(timeSpanType) && inner.Type() == wire.Long:
		return message.Value{Kind: message.TimeSpan, Bits: inner.Bits()}
	case descriptor.Is(dateTimeOffsetType) && inner.Type() == wire.Long:
		return message.Value{Kind: message.DateTimeOffset, Bits: inner.Bits()}
	}
	var e wire.Encoder
	e.Value(v)
	return message.Value{Kind: message.Opaque, Text: string(e.Buffer)}
}

func encodeValue(e *wire.Encoder, v message.Value) {
	switch v.Kind {
	case message.Null:
		e.Null()
	case message.Bool:
		e.Bool(v.Bits != 0)
	case message.Int8:
		e.Byte(int8(v.Bits))
	case message.Int16:
		e.Short(int16(v.Bits))
	case message.Int32:
		e.Int(int32(v.Bits))
	case message.Int64:
		e.Long(v.Int())
	case message.Uint8:
		e.Ubyte(uint8(v.Bits))
	case message.Uint16:
		e.Ushort(uint16(v.Bits))
	case message.Uint32:
		e.Uint(uint32(v.Bits))
	case message.Uint64:
		e.Ulong(v.Bits)
	case message.Float32:
		e.FloatBits(uint32(v.Bits))
	case message.Float64:
		e.DoubleBits(v.Bits)
	case message.Char:
		e.Char(uint32(v.Bits))
	case message.Timestamp:
		e.Timestamp(v.Int())
	case message.TimeSpan:
		e.DescribeByName(timeSpanType)
		e.Long(v.Int())
	case message.DateTimeOffset:
		e.DescribeByName(dateTimeOffsetType)
		e.Long(v.Int())
	case message.String:
		e.String(v.Text)
	case message.Symbol:
		e.Symbol(v.Text)
	case message.URI:
		e.DescribeByName(uriType)
		e.String(v.Text)
	case message.Binary:
		e.Binary([]byte(v.Text))
	case message.UUID:
		var id [16]byte
		copy(id[:], v.Text)
		e.UUID(id)
	case message.Decimal:
		e.Decimal(v.Text)
	case message.Opaque:
		e.Raw([]byte(v.Text))
	}
}

// decodeProperties copies a map of names and values, or null.
func decodeProperties(v wire.Value) ([]message.Property, error) {
	if v.IsNull() {
		return nil, nil
	}
	if v.Type() != wire.Map {
		return nil, fmt.Errorf("found a %s in place of a map of properties", v.Type())
	}
	entries := v.Items()
	if entries.Len() > 2*maxProperties {
		return nil, fmt.Errorf("there are more properties than the limit of %d", maxProperties)
	}
	properties := make([]message.Property, 0, entries.Len()/2)
	for entries.More() {
		name, value := entries.Next(), entries.Next()
		if !name.IsText() {
			entries.Fail(errors.New("a property's name is not a string"))
		}
		if entries.Fail(value.Validate()); entries.Err() == nil {
			properties = append(properties, message.Property{Name: name.Text(), Value: decodeValue(value)})
		}
	}
	return properties, entries.Err()
}

// textValue is a String, or null if v is no text. Python reads strings as bytes, and may send them back as binary.
func textValue(v wire.Value) message.Value {
	if !v.IsText() && v.Type() != wire.Binary {
		return message.Value{}
	}
	return message.StringValue(string(v.Bytes()))
}

// encodeText writes a system property. A rule's action can give it any type, and clients take only strings.
func encodeText(e *wire.Encoder, v message.Value) {
	if v.IsNull() {
		e.Null()
	} else {
		e.String(v.String())
	}
}

// swapGUID converts between a lock token and its delivery tag, which is the same GUID in .NET's byte order.
func swapGUID(id [16]byte) [16]byte {
	id[0], id[1], id[2], id[3] = id[3], id[2], id[1], id[0]
	id[4], id[5], id[6], id[7] = id[5], id[4], id[7], id[6]
	return id
}
