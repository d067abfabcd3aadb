package filter

import (
	"math"

	"raftbus/fsm/message"
)

// A selector's operators follow Java, and never fail. Unlike types compare as false, and
// a calculation that has no result is unknown.

// javaValue gives a property one of JMS's types, where it has an equivalent. Null is unknown, as a missing property is.
func javaValue(v message.Value) message.Value {
	switch {
	case v.IsNull():
		return unknown
	case v.Kind == message.Uint64 && v.Bits > math.MaxInt64:
		return message.FloatValue(float64(v.Bits))
	case isInteger(v.Kind) && !isSigned(v.Kind):
		return message.IntValue(message.Int64, v.Int())
	default:
		return plain(v)
	}
}

// promoteInJava is promote for the numbers that Java has, for which C# has the same rules.
func promoteInJava(a, b message.Kind) (message.Kind, bool) {
	kind, numeric := promote(a, b)
	return kind, numeric && kind != message.Decimal
}

func (c comparator) applyInJava(left, right message.Value) truth {
	switch kind, numeric := promoteInJava(left.Kind, right.Kind); {
	case left.Kind == unknownKind || right.Kind == unknownKind:
		return maybe
	case numeric:
		outcome, _ := compareNumbers(kind, left, right) // It fails only for decimals.
		return truthOf(outcome&c.holds != 0)
	case c.ordering || left.Kind != right.Kind:
		return no
	default:
		return truthOf((left == right) == (c == equals))
	}
}

// calculateInJava lets whole numbers wrap around.
func calculateInJava(operator byte, left, right message.Value) message.Value {
	kind, numeric := promoteInJava(left.Kind, right.Kind)
	a, b := left.Int(), right.Int()
	switch {
	case !numeric:
		return unknown
	case isFloat(kind):
		return floatValue(kind, calculateFloats(operator, floatOf(kind, left), floatOf(kind, right)))
	case operator == '+':
		a += b
	case operator == '-':
		a -= b
	case operator == '*':
		a *= b
	case b == 0:
		return unknown
	case operator == '/':
		a /= b
	default:
		a %= b
	}
	if kind == message.Int32 {
		a = int64(int32(a))
	}
	return message.IntValue(kind, a)
}

func applySignInJava(operator byte, v message.Value) message.Value {
	factor := int64(1)
	if operator == '-' {
		factor = -1
	}
	return calculateInJava('*', message.IntValue(message.Int32, factor), v)
}
