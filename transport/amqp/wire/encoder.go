package wire

import (
	"encoding/binary"
	"math"
)

// Encoder appends values to Buffer, and counts them for the list or map that is open.
type Encoder struct {
	Buffer []byte
	count  int
	// omitted counts the bytes that the caller writes itself. See Omit.
	omitted int
}

// Mark remembers where a list or map began.
type Mark struct{ offset, outerCount, omitted int }

func (e *Encoder) code(code byte) {
	e.Buffer = append(e.Buffer, code)
	e.count++
}

func (e *Encoder) fixed8(code, bits byte) {
	e.Buffer = append(e.Buffer, code, bits)
	e.count++
}

func (e *Encoder) fixed16(code byte, bits uint16) {
	e.code(code)
	e.Buffer = binary.BigEndian.AppendUint16(e.Buffer, bits)
}

func (e *Encoder) fixed32(code byte, bits uint32) {
	e.code(code)
	e.Buffer = binary.BigEndian.AppendUint32(e.Buffer, bits)
}

func (e *Encoder) fixed64(code byte, bits uint64) {
	e.code(code)
	e.Buffer = binary.BigEndian.AppendUint64(e.Buffer, bits)
}

// sized takes the format code for a size of one byte, and widens it when needed.
func (e *Encoder) sized(code byte, size int) {
	if size <= math.MaxUint8 {
		e.fixed8(code, byte(size))
	} else {
		e.fixed32(code|0x10, uint32(size))
	}
}

// Null writes one null.
func (e *Encoder) Null() { e.code(codeNull) }

// Nulls writes several.
func (e *Encoder) Nulls(count int) {
	for range count {
		e.code(codeNull)
	}
}

// Bool writes a boolean.
func (e *Encoder) Bool(truth bool) {
	if truth {
		e.code(codeTrue)
	} else {
		e.code(codeFalse)
	}
}

// Ubyte writes a ubyte.
func (e *Encoder) Ubyte(number uint8) { e.fixed8(0x50, number) }

// Ushort writes a ushort.
func (e *Encoder) Ushort(number uint16) { e.fixed16(0x60, number) }

// Uint writes a uint.
func (e *Encoder) Uint(number uint32) {
	switch {
	case number == 0:
		e.code(0x43)
	case number <= math.MaxUint8:
		e.fixed8(0x52, byte(number))
	default:
		e.fixed32(0x70, number)
	}
}

// Ulong writes a ulong.
func (e *Encoder) Ulong(number uint64) {
	if number <= math.MaxUint8 {
		e.fixed8(0x53, byte(number))
	} else {
		e.fixed64(0x80, number)
	}
}

// Byte writes a signed byte.
func (e *Encoder) Byte(number int8) { e.fixed8(0x51, byte(number)) }

// Short writes a short.
func (e *Encoder) Short(number int16) { e.fixed16(0x61, uint16(number)) }

// Int writes an int. Some clients read the one-byte form as unsigned, so negative numbers never use it.
func (e *Encoder) Int(number int32) {
	if number >= 0 && number <= math.MaxInt8 {
		e.fixed8(0x54, byte(number))
	} else {
		e.fixed32(0x71, uint32(number))
	}
}

// Long writes a long, in the manner of Int.
func (e *Encoder) Long(number int64) {
	if number >= 0 && number <= math.MaxInt8 {
		e.fixed8(0x55, byte(number))
	} else {
		e.fixed64(0x81, uint64(number))
	}
}

// FloatBits writes a float from its IEEE 754 bits.
func (e *Encoder) FloatBits(bits uint32) { e.fixed32(0x72, bits) }

// DoubleBits writes a double from its IEEE 754 bits.
func (e *Encoder) DoubleBits(bits uint64) { e.fixed64(0x82, bits) }

// Decimal writes a decimal of 4, 8 or 16 bytes, and null for any other size.
func (e *Encoder) Decimal(bits string) {
	switch len(bits) {
	case 4:
		e.code(0x74)
	case 8:
		e.code(0x84)
	case 16:
		e.code(0x94)
	default:
		e.Null()
		return
	}
	e.Buffer = append(e.Buffer, bits...)
}

// Char writes a code point.
func (e *Encoder) Char(point uint32) { e.fixed32(0x73, point) }

// Timestamp writes Unix milliseconds.
func (e *Encoder) Timestamp(milliseconds int64) { e.fixed64(0x83, uint64(milliseconds)) }

// UUID writes a uuid.
func (e *Encoder) UUID(id [16]byte) {
	e.code(0x98)
	e.Buffer = append(e.Buffer, id[:]...)
}

// Binary writes bytes.
func (e *Encoder) Binary(data []byte) {
	e.BinaryHead(len(data))
	e.Buffer = append(e.Buffer, data...)
}

// BinaryHead starts a binary whose bytes the caller supplies.
func (e *Encoder) BinaryHead(size int) { e.sized(0xa0, size) }

// Omit counts bytes that are not in Buffer as part of the value being written. It returns the place
// where the caller must put them in, which stays the same when the lists and maps around it end.
func (e *Encoder) Omit(size int) (at int) {
	e.omitted += size
	return len(e.Buffer)
}

// String writes a string.
func (e *Encoder) String(text string) {
	e.sized(0xa1, len(text))
	e.Buffer = append(e.Buffer, text...)
}

// Symbol writes a symbol.
func (e *Encoder) Symbol(text string) {
	e.sized(0xa3, len(text))
	e.Buffer = append(e.Buffer, text...)
}

// Raw writes one value that is encoded already. Nothing is written as null.
func (e *Encoder) Raw(encoded []byte) {
	if len(encoded) == 0 {
		e.Null()
		return
	}
	e.Buffer = append(e.Buffer, encoded...)
	e.count++
}

// Value writes a value exactly as it was read.
func (e *Encoder) Value(v Value) {
	switch {
	case v.kind == Null:
		e.Null()
	case v.code < 0xa0:
		e.code(v.code)
	case isWide(v.code):
		e.fixed32(v.code, uint32(len(v.data)))
	default:
		e.fixed8(v.code, byte(len(v.data)))
	}
	e.Buffer = append(e.Buffer, v.data...)
}

// Describe makes the next value a described one.
func (e *Encoder) Describe(descriptor Descriptor) {
	e.Buffer = append(e.Buffer, codeDescribed)
	e.Ulong(uint64(descriptor))
	e.count--
}

// DescribeByName is Describe with a symbol.
func (e *Encoder) DescribeByName(name string) {
	e.Buffer = append(e.Buffer, codeDescribed)
	e.Symbol(name)
	e.count--
}

// DescribeBy is Describe with a descriptor exactly as it was read.
func (e *Encoder) DescribeBy(descriptor Value) {
	e.Buffer = append(e.Buffer, codeDescribed)
	e.Value(descriptor)
	e.count--
}

const wideHeadSize = 9

func (e *Encoder) open(code byte) Mark {
	mark := Mark{offset: len(e.Buffer), outerCount: e.count, omitted: e.omitted}
	e.Buffer = append(e.Buffer, code, 0, 0, 0, 0, 0, 0, 0, 0)
	e.count = 0
	return mark
}

// List opens a list, which End closes.
func (e *Encoder) List() Mark { return e.open(0xd0) }

// Map opens a map, which End closes. Write keys and values in turn.
func (e *Encoder) Map() Mark { return e.open(0xd1) }

// Composite opens a described list, which End closes.
func (e *Encoder) Composite(descriptor Descriptor) Mark {
	e.Describe(descriptor)
	return e.List()
}

// End closes the list or map opened at mark.
func (e *Encoder) End(mark Mark) {
	encoded := e.Buffer[mark.offset:]
	omitted := e.omitted - mark.omitted
	size := len(encoded) - wideHeadSize + omitted
	switch {
	case size == 0 && encoded[0] == 0xd0:
		encoded[0] = codeList0
		e.Buffer = e.Buffer[:mark.offset+1]
	case size < math.MaxUint8 && omitted == 0:
		encoded[0] &^= 0x10
		encoded[1], encoded[2] = byte(size+1), byte(e.count)
		copy(encoded[3:], encoded[wideHeadSize:])
		e.Buffer = e.Buffer[:mark.offset+3+size]
	default:
		binary.BigEndian.PutUint32(encoded[1:], uint32(size+4))
		binary.BigEndian.PutUint32(encoded[5:], uint32(e.count))
	}
	e.count = mark.outerCount + 1
}

// array writes null in place of an empty array, which Python's decoder misreads.
func array[T any](e *Encoder, code byte, elements []T, appendElement func([]byte, T) []byte) {
	if len(elements) == 0 {
		e.Null()
		return
	}
	mark := e.open(0xf0)
	e.Buffer = append(e.Buffer, code)
	for _, element := range elements {
		e.Buffer = appendElement(e.Buffer, element)
	}
	e.count = len(elements)
	e.End(mark)
}

func appendLong(buffer []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(buffer, uint64(number))
}

func appendWideText(buffer []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(buffer, uint32(len(text))), text...)
}

// Longs writes an array of longs, or null if there are none.
func (e *Encoder) Longs(numbers []int64) { array(e, 0x81, numbers, appendLong) }

// Timestamps writes an array of Unix milliseconds, or null if there are none.
func (e *Encoder) Timestamps(moments []int64) { array(e, 0x83, moments, appendLong) }

// Strings writes an array of strings, or null if there are none.
func (e *Encoder) Strings(texts []string) { array(e, 0xb1, texts, appendWideText) }

// Symbols writes an array of symbols, or null if there are none.
func (e *Encoder) Symbols(texts []string) { array(e, 0xb3, texts, appendWideText) }
