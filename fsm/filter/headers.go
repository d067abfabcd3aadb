package filter

import (
	"slices"
	"strings"

	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// selectorHeaders are JMS's names for a message's own fields. They are spelled as Qpid JMS shows them to a consumer.
var selectorHeaders = map[string]*systemProperty{
	"JMSMessageID":     header(func(e *evaluation) message.Value { return e.jmsID(e.properties().MessageID, "ID:AMQP_NO_PREFIX:") }),
	"JMSCorrelationID": header(func(e *evaluation) message.Value { return e.jmsID(e.properties().CorrelationID, "") }),
	"JMSType":          header(func(e *evaluation) message.Value { return e.properties().Subject }),
	"JMSPriority":      header(readPriority),
	"JMSDeliveryMode":  header(readDeliveryMode),
	"JMSTimestamp":     header(readTimestamp),
	"JMSExpiration":    header(readExpiration),
	"JMSRedelivered":   header(func(e *evaluation) message.Value { return message.BoolValue(e.DeliveryCount > 1) }),

	"JMSXDeliveryCount": systemProperties["deliverycount"],
	"JMSXGroupID":       header(func(e *evaluation) message.Value { return e.properties().SessionID }),
	"JMSXGroupSeq":      header(func(e *evaluation) message.Value { return e.passedThrough(groupSequenceField) }),
	"JMSXUserID":        header(func(e *evaluation) message.Value { return e.passedThrough(userIDField) }),
}

// unselectableHeaders would otherwise be taken for application properties, and never match.
var unselectableHeaders = []string{"JMSDestination", "JMSReplyTo", "JMSDeliveryTime"}

func header(read func(*evaluation) message.Value) *systemProperty {
	return &systemProperty{read: func(e *evaluation) message.Value { return javaValue(read(e)) }}
}

// selectorProperty finds a header or an application property by its exact name. The Index
// tells properties apart by their folded names, so it gets one that no name in Service Bus's sys scope has.
func selectorProperty(name string) property {
	found := selectorHeaders[name]
	if found == nil {
		folded := text.Fold(name)
		found = header(func(e *evaluation) message.Value { return e.userExactly(name, folded) })
	}
	return property{name: name, folded: selectorPrefix + name, system: found}
}

func (e *evaluation) userExactly(name, folded string) message.Value {
	e.Work += int64(len(folded)) / 8
	first := e.names.find(e.Subject, folded)
	if first < 0 {
		return unknown
	}
	// Names that differ only in case can follow it in a message from JMS.
	for _, p := range e.Properties.User[first:] {
		e.Work += 2
		if p.Name == name {
			return p.Value
		}
	}
	return unknown
}

// CorrelationIDOf is a message's JMSCorrelationID, or empty if it has none.
func CorrelationIDOf(p *message.Properties) string {
	e := newEvaluation(&Subject{})
	defer e.release()
	return e.jmsID(p.CorrelationID, "").Text
}

var idTypePrefixes = []string{"ID:AMQP_STRING:", "ID:AMQP_UUID:", "ID:AMQP_ULONG:", "ID:AMQP_BINARY:", "ID:AMQP_NO_PREFIX:"}

// jmsID spells an id as the AMQP JMS mapping does. A string that lacks "ID:" gets plainPrefix.
func (e *evaluation) jmsID(id message.Value, plainPrefix string) message.Value {
	spelled := e.fieldText(id)
	var prefix string
	switch {
	case id.IsNull():
		return id
	case id.Kind == message.UUID:
		prefix = "ID:AMQP_UUID:"
	case id.Kind == message.Uint64:
		prefix = "ID:AMQP_ULONG:"
	case id.Kind == message.Binary:
		prefix, spelled.Text = "ID:AMQP_BINARY:", upperHex.Replace(spelled.Text)
	case !strings.HasPrefix(spelled.Text, "ID:"):
		prefix = plainPrefix
	case slices.ContainsFunc(idTypePrefixes, func(p string) bool { return strings.HasPrefix(spelled.Text, p) }):
		prefix = "ID:AMQP_STRING:"
	}
	e.Work += nodeWork
	if prefix != "" {
		e.Work += nodeWork + int64(len(spelled.Text))
	}
	return message.StringValue(prefix + spelled.Text)
}

var upperHex = strings.NewReplacer("a", "A", "b", "B", "c", "C", "d", "D", "e", "E", "f", "F")

func readPriority(e *evaluation) message.Value {
	const usual, highest = 4, 9
	if priority := e.passedThrough(priorityField); !priority.IsNull() {
		return message.IntValue(message.Int32, min(priority.Int(), highest))
	}
	return message.IntValue(message.Int32, usual)
}

func readDeliveryMode(e *evaluation) message.Value {
	if e.passedThrough(durableField).Bits != 0 {
		return message.StringValue("PERSISTENT")
	}
	return message.StringValue("NON_PERSISTENT")
}

func readTimestamp(e *evaluation) message.Value {
	created := e.passedThrough(creationTimeField)
	if created.IsNull() && e.expiry() < message.EndOfTime {
		// A message that expires is delivered with this as its creation time.
		return message.IntValue(message.Int64, int64(e.EnqueuedAt))
	}
	return message.IntValue(message.Int64, created.Int())
}

func readExpiration(e *evaluation) message.Value {
	if e.expiry() < message.EndOfTime {
		return message.IntValue(message.Int64, int64(e.ExpiresAt))
	}
	return message.IntValue(message.Int64, 0)
}
