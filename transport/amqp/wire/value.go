// Package wire reads and writes the AMQP 1.0 type system.
//
// Reading builds no tree and allocates nothing: a Value is a view of the bytes
// it came from, and a compound value is opened only when asked. Any input is
// safe to read. Validate checks a whole value, for those passed on unread.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
)

// MaxNesting is how deep lists, maps, arrays and descriptors may be nested.
const MaxNesting = 100

// maxEmptyElements bounds an array whose elements take no bytes, which the input's size does not.
const maxEmptyElements = 1024

// Type is an AMQP type, whichever of its encodings was used.
type Type uint8

// The types of the specification.
const (
	Null Type = iota
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

var typeNames = [...]string{
	"null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
	"decimal", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array", "described value",
}

func (t Type) String() string { return typeNames[t] }

const (
	codeDescribed = 0x00
	codeNull      = 0x40
	codeTrue      = 0x41
	codeFalse     = 0x42
	codeList0     = 0x45
)

var typeOfCode = [256]Type{
	0x41: Bool, 0x42: Bool, 0x56: Bool,
	0x50: Ubyte, 0x60: Ushort, 0x43: Uint, 0x52: Uint, 0x70: Uint, 0x44: Ulong, 0x53: Ulong, 0x80: Ulong,
	0x51: Byte, 0x61: Short, 0x54: Int, 0x71: Int, 0x55: Long, 0x81: Long,
	0x72: Float, 0x82: Double, 0x74: Decimal, 0x84: Decimal, 0x94: Decimal,
	0x73: Char, 0x83: Timestamp, 0x98: UUID,
	0xa0: Binary, 0xb0: Binary, 0xa1: String, 0xb1: String, 0xa3: Symbol, 0xb3: Symbol,
	0x45: List, 0xc0: List, 0xd0: List, 0xc1: Map, 0xd1: Map, 0xe0: Array, 0xf0: Array,
}

// fixedWidth is indexed by the upper half of a format code.
var fixedWidth = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}

var (
	errTruncated = errors.New("a value runs past the end of its container")
	errTooDeep   = fmt.Errorf("values are nested deeper than the limit of %d", MaxNesting)
)

// Value is a view of one encoded value. The zero Value is null.
type Value struct {
	// data is what follows the format code and any size.
	data []byte
	code byte
	kind Type
}

// Cut splits the first value from the bytes that follow it.
func Cut(encoded []byte) (Value, []byte, error) { return cut(encoded, 0) }

// Values yields the values that lie in a row, up to the first that is malformed.
func Values(encoded []byte) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		value, rest, err := Cut(encoded)
		for err == nil && yield(value) {
			value, rest, err = Cut(rest)
		}
	}
}

func cut(encoded []byte, depth int) (Value, []byte, error) {
	if len(encoded) == 0 {
		return Value{}, nil, errTruncated
	}
	code, content := encoded[0], encoded[1:]
	if code != codeDescribed {
		return cutContent(code, content)
	}
	if depth >= MaxNesting {
		return Value{}, nil, errTooDeep
	}
	_, rest, err := cut(content, depth+1)
	if err == nil {
		_, rest, err = cut(rest, depth+1)
	}
	if err != nil {
		return Value{}, nil, err
	}
	return Value{data: content[:len(content)-len(rest)], kind: Described}, rest, nil
}

func cutContent(code byte, content []byte) (Value, []byte, error) {
	kind := typeOfCode[code]
	if code == codeNull {
		return Value{}, content, nil
	}
	if kind == Null {
		return Value{}, nil, fmt.Errorf("unknown format code 0x%02x", code)
	}
	size := uint64(fixedWidth[code>>4])
	if code >= 0xa0 {
		var ok bool
		if size, content, ok = cutSize(code, content); !ok {
			return Value{}, nil, errTruncated
		}
	}
	if size > uint64(len(content)) {
		return Value{}, nil, errTruncated
	}
	return Value{data: content[:size:size], code: code, kind: kind}, content[size:], nil
}

func isWide(code byte) bool { return code&0x10 != 0 }

// cutSize reads a size or a count, which the format code makes one byte or four.
func cutSize(code byte, content []byte) (uint64, []byte, bool) {
	switch {
	case isWide(code) && len(content) >= 4:
		return uint64(binary.BigEndian.Uint32(content)), content[4:], true
	case !isWide(code) && len(content) >= 1:
		return uint64(content[0]), content[1:], true
	default:
		return 0, nil, false
	}
}

// Type is the value's type.
func (v Value) Type() Type { return v.kind }

// IsNull reports whether the value is null or absent.
func (v Value) IsNull() bool { return v.kind == Null }

// Bytes is the content of a binary, string, symbol, uuid or decimal. It shares the input, and is nil only for null.
func (v Value) Bytes() []byte { return v.data }

// IsText reports whether the value is a string or a symbol.
func (v Value) IsText() bool { return v.kind == String || v.kind == Symbol }

// Text copies a string or a symbol. Any other value gives the empty string.
func (v Value) Text() string {
	if !v.IsText() {
		return ""
	}
	return string(v.data)
}

// Is reports whether the value is this string or symbol.
func (v Value) Is(text string) bool { return v.IsText() && string(v.data) == text }

// Bits is a fixed-width value of up to 8 bytes as a number, sign-extended for the signed types.
func (v Value) Bits() uint64 {
	if v.code == codeTrue {
		return 1
	}
	if v.kind == Null || v.kind > Timestamp || len(v.data) == 0 || len(v.data) > 8 {
		return 0
	}
	var bits uint64
	for _, next := range v.data {
		bits = bits<<8 | uint64(next)
	}
	if v.kind >= Byte && v.kind <= Long {
		unused := 64 - 8*len(v.data)
		return uint64(int64(bits<<unused) >> unused)
	}
	return bits
}

// Int reads an integer of any width, and reports whether the value is one that fits.
func (v Value) Int() (int64, bool) {
	bits := v.Bits()
	if v.kind < Ubyte || v.kind > Long || v.kind == Ulong && bits > math.MaxInt64 {
		return 0, false
	}
	return int64(bits), true
}

// Described splits a described value. Any other value is returned whole, with a null descriptor.
func (v Value) Described() (descriptor, value Value) {
	if v.kind != Described {
		return Value{}, v
	}
	// Both were cut once already, to find where v ends.
	descriptor, rest, _ := Cut(v.data)
	value, _, _ = Cut(rest)
	return descriptor, value
}

// Lookup finds a string or symbol key in a map.
func (v Value) Lookup(key string) (Value, bool) {
	if v.kind == Map {
		for entries := v.Items(); entries.More(); {
			if name, value := entries.Next(), entries.Next(); name.Is(key) {
				return value, true
			}
		}
	}
	return Value{}, false
}

// Get is Lookup for callers to whom absent and null are the same.
func (v Value) Get(key string) Value {
	value, _ := v.Lookup(key)
	return value
}

// Validate checks everything inside the value.
func (v Value) Validate() error { return v.validate(0) }

func (v Value) validate(depth int) error {
	if v.kind < List {
		return nil
	}
	if depth >= MaxNesting {
		return errTooDeep
	}
	if v.kind == Described {
		descriptor, value := v.Described()
		if err := descriptor.validate(depth + 1); err != nil {
			return err
		}
		return value.validate(depth + 1)
	}
	items := v.Items()
	if items.array && items.element>>4 == codeNull>>4 {
		// The elements take no bytes, so one stands for all.
		items.left = min(items.left, 1)
	}
	for items.More() {
		if err := items.Next().validate(depth + 1); err != nil {
			return err
		}
	}
	if items.err == nil && len(items.data) > 0 {
		return fmt.Errorf("a %s has %d bytes after its last item", v.kind, len(items.data))
	}
	return items.err
}
