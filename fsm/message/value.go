package message

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"time"

	"raftbus/fsm/codec"
)

// Kind is the type that a sender gave a value. Receivers get the same type back.
type Kind uint8

// The numbers are stored: add new kinds before Opaque only with a new format version.
const (
	Null           Kind = iota
	Bool                // Bits is 0 or 1
	Int8                // Bits is the sign-extended number
	Int16               // as Int8
	Int32               // as Int8
	Int64               // as Int8
	Uint8               // Bits is the number
	Uint16              // as Uint8
	Uint32              // as Uint8
	Uint64              // as Uint8
	Float32             // Bits is math.Float32bits
	Float64             // Bits is math.Float64bits
	Char                // Bits is the code point
	Timestamp           // Bits is a Time
	TimeSpan            // Bits is signed .NET ticks
	DateTimeOffset      // Bits is .NET ticks since the year 1, in UTC
	String              // Text
	Symbol              // Text
	URI                 // Text
	Binary              // Text holds the bytes
	UUID                // Text holds 16 bytes in RFC 4122 order
	Decimal             // Text holds 4, 8 or 16 bytes of an IEEE 754 decimal, big-endian
	Opaque              // Text holds a compound value in AMQP encoding, passed through unread
)

// Value is one typed property value. The zero Value is null, and == compares type and content.
type Value struct {
	Kind Kind
	Bits uint64
	Text string
}

// StringValue makes a String.
func StringValue(text string) Value { return Value{Kind: String, Text: text} }

// IntValue makes a value of a kind whose Bits are signed.
func IntValue(kind Kind, number int64) Value { return Value{Kind: kind, Bits: uint64(number)} }

// FloatValue makes a Float64.
func FloatValue(number float64) Value { return Value{Kind: Float64, Bits: math.Float64bits(number)} }

// UUIDValue makes a UUID.
func UUIDValue(id [16]byte) Value { return Value{Kind: UUID, Text: string(id[:])} }

// ParseUUID reads 32 hex digits, with or without dashes.
func ParseUUID(text string) (Value, bool) {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	return Value{Kind: UUID, Text: string(raw)}, err == nil && len(raw) == 16
}

// BoolValue makes a Bool.
func BoolValue(truth bool) Value {
	if truth {
		return Value{Kind: Bool, Bits: 1}
	}
	return Value{Kind: Bool}
}

// IsNull reports whether the value is null or, for a system property, not set.
func (v Value) IsNull() bool { return v.Kind == Null }

// Int reads Bits as a signed number.
func (v Value) Int() int64 { return int64(v.Bits) }

// Float reads any integer or binary floating-point kind, and reports whether v is one.
func (v Value) Float() (float64, bool) {
	switch v.Kind {
	case Int8, Int16, Int32, Int64:
		return float64(v.Int()), true
	case Uint8, Uint16, Uint32, Uint64:
		return float64(v.Bits), true
	case Float32:
		return float64(math.Float32frombits(uint32(v.Bits))), true
	case Float64:
		return math.Float64frombits(v.Bits), true
	default:
		return 0, false
	}
}

// String is the value as plain text, without its type. Null gives the empty string.
func (v Value) String() string {
	switch v.Kind {
	case Null:
		return ""
	case Bool:
		return strconv.FormatBool(v.Bits != 0)
	case Int8, Int16, Int32, Int64:
		return strconv.FormatInt(v.Int(), 10)
	case Uint8, Uint16, Uint32, Uint64:
		return strconv.FormatUint(v.Bits, 10)
	case Float32:
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(v.Bits))), 'g', -1, 32)
	case Float64:
		return strconv.FormatFloat(math.Float64frombits(v.Bits), 'g', -1, 64)
	case Char:
		return string(rune(v.Bits))
	case Timestamp:
		return Time(v.Int()).Std().Format(time.RFC3339Nano)
	case DateTimeOffset:
		return TimeOfTicks(v.Int()).Std().Format(time.RFC3339Nano)
	case TimeSpan:
		return Duration(v.Int() / TicksPerMillisecond).Std().String()
	case String, Symbol, URI:
		return v.Text
	default:
		digits := hex.EncodeToString([]byte(v.Text))
		if v.Kind == UUID && len(digits) == 32 {
			return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
		}
		return digits
	}
}

// CodeValue is the stored form of a Value.
func CodeValue(c *codec.Coder, v *Value) {
	codec.Enum(c, &v.Kind, Opaque)
	switch {
	case v.Kind == Null:
	case v.Kind < String:
		codec.Uint(c, &v.Bits)
	default:
		codec.String(c, &v.Text)
	}
}

func skipValue(c *codec.Coder) {
	var (
		v    Value
		text []byte
	)
	codec.Enum(c, &v.Kind, Opaque)
	switch {
	case v.Kind == Null:
	case v.Kind < String:
		codec.Uint(c, &v.Bits)
	default:
		codec.Bytes(c, &text)
	}
}
