package servicebus

import (
	"math"
	"slices"

	"raftbus/broker/entities"
	"raftbus/fsm/message"
	"raftbus/transport/amqp/wire"
	"raftbus/transport/signin"
)

// decoder is the AMQP library with which a client reads messages. Some fail on a type that another SDK can send.
// The message then blocks its queue or, in receive-and-delete, is lost. So they get the nearest value that they can read.
type decoder uint8

const (
	standardDecoder decoder = iota
	goDecoder
	pythonDecoder
	dotNetDecoder
	// verbatimDecoder is that of `raftbus move`, which must get every byte as it was sent.
	verbatimDecoder
)

// decoderOf reads the properties of a client's open.
func decoderOf(properties wire.Value) decoder {
	switch product := properties.Get("product").Text(); {
	case signin.IsOwnCommand(properties.Get("user-agent").Text()):
		return verbatimDecoder
	case product == goProduct:
		return goDecoder
	case product == pythonProduct:
		return pythonDecoder
	case product == dotnetProduct:
		return dotNetDecoder
	default:
		return standardDecoder
	}
}

func (d decoder) lacksDecimalsOrChars() bool { return d == goDecoder || d == pythonDecoder }

// adapt gives the message values that the client can read. It copies whatever it changes, which other readers share.
func (d decoder) adapt(m *message.Message) {
	if d.lacksDecimalsOrChars() {
		d.adaptNested(m)
	}
	copied := false
	for i := range m.User {
		switch m.User[i].Value.Kind {
		case message.Decimal, message.Char, message.Timestamp, message.DateTimeOffset, message.Opaque:
		default:
			continue
		}
		if readable := d.readable(m.User[i].Value); readable != m.User[i].Value {
			if !copied {
				m.User, copied = slices.Clone(m.User), true
			}
			m.User[i].Value = readable
		}
	}
}

// readable falls back to the value's text, which loses only the type.
func (d decoder) readable(v message.Value) message.Value {
	isDecimal := v.Kind == message.Decimal
	switch {
	case d == verbatimDecoder:
		return v
	case d.lacksDecimalsOrChars() && v.Kind == message.Opaque:
		encoded, _ := d.readableEncoding([]byte(v.Text))
		return message.Value{Kind: message.Opaque, Text: string(encoded)}
	case d == pythonDecoder && isDecimal:
		// It reads only 16 bytes in Microsoft's form, and garbles a coefficient of more than 32 bits.
		if number, finite := v.StandardDecimal().DecimalNumber(); finite && number.Coefficient.BitLen() <= 32 && -32 <= number.Exponent && number.Exponent <= 95 {
			return number.Value().MicrosoftDecimal()
		}
	case d == dotNetDecoder && !fitsDotNet(v):
	case d.lacksDecimalsOrChars() && (isDecimal || v.Kind == message.Char):
	default:
		return v.StandardDecimal()
	}
	_, text := entities.FormatValue(v)
	return message.StringValue(text)
}

// fitsDotNet is false for a value beyond the range of the type that .NET reads it into.
func fitsDotNet(v message.Value) bool {
	switch v.Kind {
	case message.Char:
		return v.Bits <= math.MaxUint16
	case message.Timestamp, message.DateTimeOffset:
		return v.InCalendar()
	case message.Decimal:
		// A coefficient of 96 bits with up to 28 places. Each power of ten takes less than four bits.
		number, finite := v.StandardDecimal().DecimalNumber()
		return finite && number.Exponent >= -28 && number.Coefficient.BitLen()+4*max(number.Exponent, 0) <= 96
	default:
		return true
	}
}
