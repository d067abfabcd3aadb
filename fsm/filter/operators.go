package filter

import (
	"cmp"
	"math"
	"math/big"

	"raftbus/fsm/message"
)

// order is the outcome of comparing two values, as one bit.
type order uint8

const (
	less order = 1 << iota
	same
	greater
	// apart is unequal without an order: different strings, or NaN and anything.
	apart
)

func orderOf(sign int) order { return less << (sign + 1) }

// comparator has the name that C# gives it, and holds for some outcomes.
type comparator struct {
	name     string
	holds    order
	ordering bool
}

var (
	equals      = comparator{name: "==", holds: same}
	differs     = comparator{name: "!=", holds: less | greater | apart}
	comparators = map[string]comparator{
		"=": equals, "<>": differs, "!=": differs,
		"<": {"<", less, true}, "<=": {"<=", less | same, true},
		">": {">", greater, true}, ">=": {">=", greater | same, true},
	}
)

func (c comparator) apply(left, right message.Value) (truth, error) {
	if left.Kind == unknownKind || right.Kind == unknownKind {
		return maybe, nil
	}
	outcome, err := c.compare(left, right)
	return truthOf(outcome&c.holds != 0), err
}

func (c comparator) compare(left, right message.Value) (order, error) {
	if kind, ok := promote(left.Kind, right.Kind); ok {
		return compareNumbers(kind, left, right)
	}
	var err error
	switch {
	case isDate(left.Kind) && isDate(right.Kind), left.Kind == message.TimeSpan && right.Kind == message.TimeSpan:
		a, b, err := ticksOfBoth(left, right)
		return orderOf(cmp.Compare(a, b)), err
	case c.ordering && liftsNull(left, right):
		return apart, nil
	case c.ordering:
		return apart, mismatch(c.name, left, right)
	case left.Kind == message.UUID && right.Kind == message.String:
		right, err = parseGUID(right.Text)
	case left.Kind == message.String && right.Kind == message.UUID:
		left, err = parseGUID(left.Text)
	case left.Kind != right.Kind && !left.IsNull() && !right.IsNull():
		err = mismatch(c.name, left, right)
	}
	if left == right {
		return same, err
	}
	return apart, err
}

// liftsNull reports whether C# applies an operator of numbers or times to these operands, one of which is null.
func liftsNull(left, right message.Value) bool {
	if !left.IsNull() {
		left, right = right, left
	}
	return left.IsNull() && (right.IsNull() || isNumber(right.Kind) || isDate(right.Kind) || right.Kind == message.TimeSpan)
}

func mismatch(operator string, left, right message.Value) error {
	return failuref("Operator '%s' cannot be applied to operands of type '%s' and '%s'", operator, typeName(left.Kind), typeName(right.Kind))
}

func isSigned(kind message.Kind) bool  { return kind >= message.Int8 && kind <= message.Int64 }
func isInteger(kind message.Kind) bool { return kind >= message.Int8 && kind <= message.Uint64 }
func isFloat(kind message.Kind) bool   { return kind == message.Float32 || kind == message.Float64 }
func isDate(kind message.Kind) bool {
	return kind == message.Timestamp || kind == message.DateTimeOffset
}

func isNumber(kind message.Kind) bool {
	return isInteger(kind) || isFloat(kind) || kind == message.Decimal
}

// promote is C#'s binary numeric promotion: the type in which an operator works on two numbers.
func promote(a, b message.Kind) (message.Kind, bool) {
	either := func(kind message.Kind) bool { return a == kind || b == kind }
	anySigned := isSigned(a) || isSigned(b)
	switch {
	case !isNumber(a) || !isNumber(b):
		return message.Null, false
	case either(message.Decimal):
		return message.Decimal, !isFloat(a) && !isFloat(b)
	case either(message.Float64):
		return message.Float64, true
	case either(message.Float32):
		return message.Float32, true
	case either(message.Uint64):
		return message.Uint64, !anySigned
	case either(message.Int64), either(message.Uint32) && anySigned:
		return message.Int64, true
	case either(message.Uint32):
		return message.Uint32, true
	default:
		return message.Int32, true
	}
}

func compareNumbers(kind message.Kind, left, right message.Value) (order, error) {
	switch {
	case kind == message.Decimal:
		a, b, err := exactBoth(left, right)
		if err != nil {
			return apart, err
		}
		return orderOf(a.Cmp(b)), nil
	case isFloat(kind):
		a, b := floatOf(kind, left), floatOf(kind, right)
		if math.IsNaN(a) || math.IsNaN(b) {
			return apart, nil
		}
		return orderOf(cmp.Compare(a, b)), nil
	case isSigned(kind):
		return orderOf(cmp.Compare(left.Int(), right.Int())), nil
	default:
		return orderOf(cmp.Compare(left.Bits, right.Bits)), nil
	}
}

// floatOf reads a number at the precision of kind.
func floatOf(kind message.Kind, v message.Value) float64 {
	number, _ := v.Float()
	if kind == message.Float32 {
		return float64(float32(number))
	}
	return number
}

// floatValue gives every NaN the same bits, which processors do not.
func floatValue(kind message.Kind, number float64) message.Value {
	switch {
	case kind == message.Float32 && math.IsNaN(number):
		return message.Value{Kind: kind, Bits: 0x7fc00000}
	case kind == message.Float32:
		return message.Value{Kind: kind, Bits: uint64(math.Float32bits(float32(number)))}
	case math.IsNaN(number):
		return message.Value{Kind: kind, Bits: 0x7ff8 << 48}
	default:
		return message.FloatValue(number)
	}
}

func bigOf(v message.Value) *big.Int {
	if isSigned(v.Kind) {
		return big.NewInt(v.Int())
	}
	return new(big.Int).SetUint64(v.Bits)
}

// integerValue reports false for a number that kind cannot hold.
func integerValue(kind message.Kind, number *big.Int) (message.Value, bool) {
	if isSigned(kind) {
		spare := 64 - 8<<(kind-message.Int8)
		narrow := number.Int64()
		return message.IntValue(kind, narrow), number.IsInt64() && narrow<<spare>>spare == narrow
	}
	return message.Value{Kind: kind, Bits: number.Uint64()}, number.Sign() >= 0 && number.BitLen() <= 8<<(kind-message.Uint8)
}

func calculate(operator byte, left, right message.Value) (message.Value, error) {
	kind, numeric := promote(left.Kind, right.Kind)
	switch {
	case liftsNull(left, right):
		return message.Value{}, nil
	case !numeric:
		return calculateTimes(operator, left, right)
	case kind == message.Decimal:
		return calculateDecimals(operator, left, right)
	case isFloat(kind):
		return floatValue(kind, calculateFloats(operator, floatOf(kind, left), floatOf(kind, right))), nil
	default:
		return calculateIntegers(operator, kind, bigOf(left), bigOf(right))
	}
}

// calculateFloats does one operation a call, which leaves the compiler nothing to fuse.
func calculateFloats(operator byte, a, b float64) float64 {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return float64(a * b)
	case '/':
		return a / b
	default:
		return math.Mod(a, b)
	}
}

// exact is *big.Int or *big.Rat.
type exact[T any] interface {
	Add(a, b T) T
	Sub(a, b T) T
	Mul(a, b T) T
	Quo(a, b T) T
	Sign() int
}

// calculateExactly leaves its result in a, as remainder must.
func calculateExactly[T exact[T]](operator byte, a, b T, remainder func()) error {
	switch {
	case operator == '+':
		a.Add(a, b)
	case operator == '-':
		a.Sub(a, b)
	case operator == '*':
		a.Mul(a, b)
	case b.Sign() == 0:
		return errDivideByZero
	case operator == '/':
		a.Quo(a, b)
	default:
		remainder()
	}
	return nil
}

func calculateIntegers(operator byte, kind message.Kind, a, b *big.Int) (message.Value, error) {
	if err := calculateExactly(operator, a, b, func() { a.Rem(a, b) }); err != nil {
		return unknown, err
	}
	if result, fits := integerValue(kind, a); fits {
		return result, nil
	}
	return unknown, errOverflow
}

func calculateTimes(operator byte, left, right message.Value) (message.Value, error) {
	var kind message.Kind
	switch {
	case operator == '-' && isDate(left.Kind) && isDate(right.Kind):
		kind = message.TimeSpan
	case (operator == '+' || operator == '-') && right.Kind == message.TimeSpan && (isDate(left.Kind) || left.Kind == message.TimeSpan):
		kind = left.Kind
	default:
		return unknown, mismatch(string(rune(operator)), left, right)
	}
	a, b, err := ticksOfBoth(left, right)
	if err != nil {
		return unknown, err
	}
	ticks, err := calculateIntegers(operator, message.Int64, big.NewInt(a), big.NewInt(b))
	if err != nil {
		return unknown, err
	}
	return timeValue(kind, ticks.Int())
}

func applySign(operator byte, v message.Value) (message.Value, error) {
	switch {
	case operator == '+' && (isNumber(v.Kind) || v.Kind == message.TimeSpan):
		return v, nil
	case v.Kind == message.TimeSpan:
		return calculateTimes('-', message.Value{Kind: message.TimeSpan}, v)
	case isFloat(v.Kind):
		return floatValue(v.Kind, -floatOf(v.Kind, v)), nil
	case isNumber(v.Kind) && v.Kind != message.Uint64:
		return calculate('-', message.Value{Kind: message.Int32}, v)
	default:
		return unknown, failuref("Operator '%c' cannot be applied to operand of type '%s'", operator, typeName(v.Kind))
	}
}
