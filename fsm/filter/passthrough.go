package filter

import "raftbus/fsm/message"

// The AMQP transport stores Properties.Passthrough as an AMQP list that begins with these fields.
// Stored messages outlive releases, so their places are fixed.
const (
	durableField = iota
	priorityField
	userIDField
	_ // content-encoding
	creationTimeField
	groupSequenceField
)

// passedThrough reads one of those fields as a long or a string. It is null if the sender did not set it.
func (e *evaluation) passedThrough(field int) (value message.Value) {
	const shortList, longList = 0xc0, 0xd0
	rest := e.properties().Passthrough
	switch {
	case len(rest) > 3 && rest[0] == shortList:
		rest = rest[3:]
	case len(rest) > 9 && rest[0] == longList:
		rest = rest[9:]
	default:
		return value
	}
	var (
		code    byte
		content []byte
	)
	for range field + 1 {
		code, content, rest = cutAMQPValue(rest)
	}
	e.Work += 2*nodeWork + int64(len(content))/2
	switch {
	case code == amqpNull:
		return value
	case code == amqpTrue:
		return message.IntValue(message.Int64, 1)
	case code >= amqpVariable:
		return message.StringValue(string(content))
	default:
		return message.IntValue(message.Int64, int64(bigEndian(content)))
	}
}

const amqpNull, amqpTrue, amqpVariable = 0x40, 0x41, 0xa0

// cutAMQPValue takes the first primitive value. The high half of its code says how wide it is. What it cannot read is null.
func cutAMQPValue(encoded []byte) (code byte, content, rest []byte) {
	widths := [16]uint64{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4}
	if len(encoded) == 0 {
		return amqpNull, nil, nil
	}
	code, rest = encoded[0], encoded[1:]
	width := widths[code>>4]
	if code >= amqpVariable && width <= uint64(len(rest)) {
		width, rest = bigEndian(rest[:width]), rest[width:]
	}
	if width > uint64(len(rest)) {
		return amqpNull, nil, nil
	}
	return code, rest[:width], rest[width:]
}

func bigEndian(digits []byte) (number uint64) {
	for _, digit := range digits {
		number = number<<8 | uint64(digit)
	}
	return number
}
