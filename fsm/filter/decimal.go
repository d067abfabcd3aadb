package filter

import (
	"math/big"
	"strings"

	"raftbus/fsm/message"
)

// .NET's decimal is a 96-bit coefficient with up to 28 places.
const (
	decimalBits   = 96
	decimalPlaces = 28
	// maxDecimalExponent keeps powers of ten small. Nothing beyond it fits .NET's type.
	maxDecimalExponent = 64
)

// decimalLayout describes an IEEE 754 decimal with a binary coefficient.
type decimalLayout struct{ exponentBits, bias int }

var decimalLayouts = map[int]decimalLayout{4: {8, 101}, 8: {10, 398}, 16: {14, 6176}}

func powerOfTen(exponent int) *big.Rat {
	power := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(exponent, -exponent))), nil))
	if exponent < 0 {
		power.Inv(power)
	}
	return power
}

func decodeDecimal(v message.Value) (*big.Rat, error) {
	layout, known := decimalLayouts[len(v.Text)]
	if !known || v.Text[0]&0x78 == 0x78 { // infinity or NaN
		return nil, errOverflow
	}
	raw := new(big.Int).SetBytes([]byte(v.Text))
	width := 8*len(v.Text) - 1 - layout.exponentBits
	// Two ones after the sign move the exponent down and stand for a leading 100 in the coefficient.
	large := v.Text[0]&0x60 == 0x60
	if large {
		width -= 2
	}
	high, coefficient := new(big.Int).DivMod(raw, new(big.Int).Lsh(big.NewInt(1), uint(width)), new(big.Int))
	if large {
		coefficient.SetBit(coefficient, width+2, 1)
	}
	exponent := int(high.Int64()&(1<<layout.exponentBits-1)) - layout.bias
	if coefficient.Sign() == 0 {
		return new(big.Rat), nil
	}
	if max(exponent, -exponent) > maxDecimalExponent {
		return nil, errOverflow
	}
	if v.Text[0]&0x80 != 0 {
		coefficient.Neg(coefficient)
	}
	number := new(big.Rat).SetInt(coefficient)
	return number.Mul(number, powerOfTen(exponent)), nil
}

// decimalValue keeps as many places as the number needs and .NET's type can hold.
func decimalValue(number *big.Rat) (message.Value, error) {
	places, finite := number.FloatPrec()
	if !finite || places > decimalPlaces {
		places = decimalPlaces
	}
	for ; places >= 0; places-- {
		coefficient := roundToEven(new(big.Rat).Mul(number, powerOfTen(places)))
		if coefficient.BitLen() > decimalBits {
			continue
		}
		raw := coefficient.FillBytes(make([]byte, 16))
		exponent := (decimalLayouts[16].bias - places) << 1
		raw[0], raw[1] = byte(exponent>>8), byte(exponent)
		if coefficient.Sign() < 0 {
			raw[0] |= 0x80
		}
		return message.Value{Kind: message.Decimal, Text: string(raw)}, nil
	}
	return unknown, errOverflow
}

func roundToEven(number *big.Rat) *big.Int {
	floor, remainder := new(big.Int).DivMod(number.Num(), number.Denom(), new(big.Int))
	if half := remainder.Lsh(remainder, 1).Cmp(number.Denom()); half > 0 || (half == 0 && floor.Bit(0) == 1) {
		floor.Add(floor, big.NewInt(1))
	}
	return floor
}

// exactOf reads any number as a fraction.
func exactOf(v message.Value) (*big.Rat, error) {
	switch {
	case v.Kind == message.Decimal:
		return decodeDecimal(v)
	case !isFloat(v.Kind):
		return new(big.Rat).SetInt(bigOf(v)), nil
	}
	if number := new(big.Rat).SetFloat64(floatOf(v.Kind, v)); number != nil {
		return number, nil
	}
	return nil, errOverflow
}

func exactBoth(left, right message.Value) (a, b *big.Rat, err error) {
	if a, err = exactOf(left); err == nil {
		b, err = exactOf(right)
	}
	return a, b, err
}

func calculateDecimals(operator byte, left, right message.Value) (message.Value, error) {
	a, b, err := exactBoth(left, right)
	if err == nil {
		err = calculateExactly(operator, a, b, func() {
			ratio := new(big.Rat).Quo(a, b)
			times := new(big.Rat).SetInt(new(big.Int).Quo(ratio.Num(), ratio.Denom()))
			a.Sub(a, times.Mul(times, b))
		})
	}
	if err != nil {
		return unknown, err
	}
	return decimalValue(a)
}

// parseDecimal takes digits with an optional sign and point. An exponent could ask for a number of any size.
func parseDecimal(text string) (message.Value, error) {
	if len(text) > 2*maxDecimalExponent || strings.Trim(text, "+-.0123456789") != "" {
		return unknown, errFormat
	}
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return unknown, errFormat
	}
	return decimalValue(number)
}
