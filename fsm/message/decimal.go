package message

import (
	"encoding/binary"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// decimalLayout describes an IEEE 754 decimal with a binary coefficient.
type decimalLayout struct{ exponentBits, bias int }

var decimalLayouts = map[int]decimalLayout{4: {8, 101}, 8: {10, 398}, 16: {14, 6176}}

const (
	decimalDigits = 34
	signBit       = 0x80

	// For exponents from -32 to 95, IEEE 754 has standardHead in the first byte. Microsoft's libraries shift
	// the exponent by two bits too many, and have microsoftHead. .NET's long wrote that form, and reads
	// both. Python's reads only that form. To IEEE 754 it means a number below 1e-4500, which nobody sends.
	standardHead  = 0x30
	microsoftHead = 0x0c
)

// DecimalNumber is Coefficient times ten to the power of Exponent. Coefficient is never negative.
type DecimalNumber struct {
	Negative    bool
	Coefficient *big.Int
	Exponent    int
}

// DecimalNumber reads a Decimal as IEEE 754 says, and reports false for an infinity or NaN.
func (v Value) DecimalNumber() (DecimalNumber, bool) {
	layout, known := decimalLayouts[len(v.Text)]
	if !known || v.Text[0]&0x78 == 0x78 {
		return DecimalNumber{}, false
	}
	// The sign and the exponent are within the first four bytes.
	raw := []byte(v.Text)
	head, width := binary.BigEndian.Uint32(raw), 31-layout.exponentBits
	// Two ones after the sign move the exponent down and stand for a leading 100 in the coefficient.
	var leading uint32
	if raw[0]&0x60 == 0x60 {
		width -= 2
		leading = 0b100 << width
	}
	exponent := int(head>>width&(1<<layout.exponentBits-1)) - layout.bias
	binary.BigEndian.PutUint32(raw, leading|head&(1<<width-1))
	return DecimalNumber{Negative: v.Text[0]&signBit != 0, Coefficient: new(big.Int).SetBytes(raw), Exponent: exponent}, true
}

// Value makes a Decimal of 16 bytes. The number must fit one.
func (d DecimalNumber) Value() Value {
	raw := d.Coefficient.FillBytes(make([]byte, 16))
	exponent := (decimalLayouts[16].bias + d.Exponent) << 1
	raw[0], raw[1] = byte(exponent>>8), raw[1]|byte(exponent)
	if d.Negative {
		raw[0] |= signBit
	}
	return Value{Kind: Decimal, Text: string(raw)}
}

// String keeps trailing zeros, as in 2.50, and has an exponent only where a point cannot stand for it.
func (d DecimalNumber) String() string {
	text, places := d.Coefficient.String(), -d.Exponent
	switch {
	case places < 0 || places > decimalDigits:
		text += "E" + strconv.Itoa(d.Exponent)
	case places > 0:
		text = strings.Repeat("0", max(places+1-len(text), 0)) + text
		text = text[:len(text)-places] + "." + text[len(text)-places:]
	}
	if d.Negative {
		return "-" + text
	}
	return text
}

var decimalSyntax = regexp.MustCompile(`^([+-]?)(\d{0,80})(?:\.(\d{0,80}))?(?:[eE]([+-]?\d{1,4}))?$`)

// ParseDecimal reads a number of up to 34 digits, such as 249.99 or 1E-40.
func ParseDecimal(text string) (Value, bool) {
	const largestExponent = 4000
	parts := decimalSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Value{}, false
	}
	exponent, _ := strconv.Atoi(parts[4]) // It is zero if there is none.
	coefficient, hasDigits := new(big.Int).SetString(parts[2]+parts[3], 10)
	if !hasDigits || len(coefficient.String()) > decimalDigits || max(exponent, -exponent) > largestExponent {
		return Value{}, false
	}
	return DecimalNumber{Negative: parts[1] == "-", Coefficient: coefficient, Exponent: exponent - len(parts[3])}.Value(), true
}

// DecimalText is the number that a Decimal of either form stands for, as its sender meant it.
func (v Value) DecimalText() string {
	switch d, finite := v.StandardDecimal().DecimalNumber(); {
	case finite:
		return d.String()
	case v.Text == "" || v.Text[0]&0x7c == 0x7c:
		return "NaN"
	case v.Text[0]&signBit != 0:
		return "-Infinity"
	default:
		return "Infinity"
	}
}

// StandardDecimal converts a Decimal of Microsoft's form to that of IEEE 754. Any other value stays as it is.
func (v Value) StandardDecimal() Value { return v.withDecimalHead(microsoftHead, standardHead) }

// MicrosoftDecimal is the reverse of StandardDecimal, for exponents from -32 to 95.
func (v Value) MicrosoftDecimal() Value { return v.withDecimalHead(standardHead, microsoftHead) }

func (v Value) withDecimalHead(from, to byte) Value {
	if v.Kind == Decimal && len(v.Text) == 16 && v.Text[0]&^signBit == from {
		v.Text = string([]byte{v.Text[0]&signBit | to}) + v.Text[1:]
	}
	return v
}

// Readable is String with a decimal as a number. The machine's results depend on String, so that cannot change.
func (v Value) Readable() string {
	if v.Kind == Decimal {
		return v.DecimalText()
	}
	return v.String()
}
