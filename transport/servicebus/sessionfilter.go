package servicebus

import (
	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

const (
	sessionFilter = "com.microsoft:session-filter"
	// nonExclusiveFilter takes the place of sessionFilter. Its value is a described list of a session id and a lock token.
	nonExclusiveFilter                     = "com.microsoft:non-exclusive-session-filter"
	nonExclusiveDescriptor wire.Descriptor = 0x137000000E
)

func isSessionFilter(name wire.Value) bool {
	return name.Is(sessionFilter) || name.Is(nonExclusiveFilter)
}

func asksForSession(filters wire.Value) bool {
	_, exclusive := filters.Lookup(sessionFilter)
	_, nonExclusive := filters.Lookup(nonExclusiveFilter)
	return exclusive || nonExclusive
}

// readSessionFilter sets the options that say which session a link asks for, and how.
func readSessionFilter(filters wire.Value, options *broker.ReceiverOptions) *amqp.Error {
	usual, exclusive := filters.Lookup(sessionFilter)
	other, nonExclusive := filters.Lookup(nonExclusiveFilter)
	var id, token wire.Value
	switch {
	case exclusive && nonExclusive:
		return amqp.Errorf(conditionArgumentError, "A link can have %s or %s, and not both.", sessionFilter, nonExclusiveFilter)
	case exclusive:
		_, id = usual.Described()
	case nonExclusive:
		_, list := other.Described()
		if list.Type() != wire.List {
			return amqp.Errorf(conditionArgumentError, "The non-exclusive session filter is a %s, and must be a list of a session id and a lock token.", list.Type())
		}
		fields := list.Items()
		id, token = fields.Next(), fields.Next()
	default:
		return nil
	}
	options.Session, options.NonExclusive = model.NextSession, nonExclusive
	if name := textValue(id); !name.IsNull() {
		options.Session, options.SessionID = model.NamedSession, name.Text
	} else if !id.IsNull() {
		return amqp.Errorf(conditionArgumentError, "The session filter is a %s, and must be a string or null.", id.Type())
	}
	if token.IsNull() {
		return nil
	}
	copy(options.SessionToken[:], token.Bytes())
	if token.Type() != wire.UUID || id.IsNull() || options.SessionToken == (model.LockToken{}) {
		return amqp.Errorf(conditionArgumentError, "A session's lock token must be the uuid that its holder was given, and come with the session's id.")
	}
	return nil
}

// answerSessionFilter is the filter set that tells a link its session, in the form in which it asked. A
// session that it has named keeps that spelling, since JavaScript's SDK takes any other for a failure.
func answerSessionFilter(filters wire.Value, id string, token model.LockToken) []byte {
	var e wire.Encoder
	entries := e.Map()
	if asked, nonExclusive := filters.Lookup(nonExclusiveFilter); nonExclusive {
		_, list := asked.Described()
		wanted := list.Items()
		e.Symbol(nonExclusiveFilter)
		fields := e.Composite(nonExclusiveDescriptor)
		e.String(textOr(wanted.Next(), id))
		e.UUID(token)
		e.End(fields)
	} else {
		descriptor, wanted := filters.Get(sessionFilter).Described()
		e.Symbol(sessionFilter)
		if descriptor.IsText() {
			e.DescribeByName(descriptor.Text())
		} else if !descriptor.IsNull() {
			e.Describe(wire.Descriptor(descriptor.Bits()))
		}
		e.String(textOr(wanted, id))
	}
	e.End(entries)
	return e.Buffer
}

func textOr(value wire.Value, absent string) string {
	if text := textValue(value); !text.IsNull() {
		return text.Text
	}
	return absent
}
