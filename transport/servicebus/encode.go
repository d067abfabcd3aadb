package servicebus

import (
	"math"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/wire"
)

// isDeadLetterProperty picks the application properties that SDKs cast to strings.
func isDeadLetterProperty(name string) bool {
	return name == model.DeadLetterReason || name == model.DeadLetterErrorDescription
}

// encodeMessage appends to head what comes before a message's body, and returns what comes after.
// head, the body and tail in a row are the encoded message.
func encodeMessage(buffer []byte, m *message.Message, bodySize int, envelope *model.Envelope) (head, tail []byte) {
	var extra passthrough
	extra.decode(m.Passthrough)
	e := &wire.Encoder{Buffer: buffer}

	header := e.Composite(wire.Header)
	e.Bool(extra.durable)
	e.Value(extra.priority)
	if envelope.ExpiresAt != 0 {
		e.Uint(uint32(min(max(envelope.ExpiresAt.Sub(envelope.EnqueuedAt), 1), math.MaxUint32)))
	} else {
		e.Null()
	}
	if envelope.Deliveries == 0 {
		e.Value(extra.firstAcquirer)
	} else {
		e.Null()
	}
	e.Uint(envelope.Deliveries)
	e.End(header)

	if locked := envelope.LockedUntil != 0; locked || len(extra.deliveryAnnotations) > 0 {
		e.Describe(wire.DeliveryAnnotations)
		annotations := e.Map()
		if locked {
			e.Symbol(annotationLockToken)
			e.UUID(envelope.Token)
		}
		copyEntries(e, extra.deliveryAnnotations)
		e.End(annotations)
	}
	encodeAnnotations(e, m, envelope, extra.annotations)
	encodeSystemProperties(e, m, envelope, &extra)
	encodeApplicationProperties(e, m.User)

	if m.Format == message.Bytes {
		e.Describe(wire.Data)
		e.BinaryHead(bodySize)
	}
	return e.Buffer, extra.footer
}

// encodeAnnotations leaves out what is absent: a null or a wrong type makes the SDKs crash.
func encodeAnnotations(e *wire.Encoder, m *message.Message, envelope *model.Envelope, others []byte) {
	e.Describe(wire.MessageAnnotations)
	annotations := e.Map()
	e.Symbol(annotationEnqueuedTime)
	e.Timestamp(int64(envelope.EnqueuedAt))
	e.Symbol(annotationSequenceNumber)
	e.Long(envelope.Sequence)
	if envelope.TopicSequence != 0 {
		e.Symbol(annotationEnqueueSequenceNumber)
		e.Long(envelope.TopicSequence)
	}
	if envelope.State != model.StateActive {
		e.Symbol(annotationState)
		e.Int(int32(envelope.State))
	}
	annotateTime(e, annotationLockedUntil, lockedUntilOf(envelope))
	annotateTime(e, annotationScheduledTime, m.ScheduledAt)
	annotateText(e, annotationPartitionKey, m.EffectivePartitionKey())
	annotateText(e, annotationViaPartitionKey, m.ViaPartitionKey)
	annotateText(e, annotationDeadLetterSource, m.DeadLetterSource)
	copyEntries(e, others)
	e.End(annotations)
}

// lockedUntilOf gives a session's message no end of its lock, as Service Bus does, and a deferred one also when it is
// only peeked. The .NET SDK forgets a lock token at that time, however often the session has been renewed since.
func lockedUntilOf(envelope *model.Envelope) message.Time {
	if envelope.InSession && (envelope.LockedUntil != 0 || envelope.State == model.StateDeferred) {
		return message.EndOfTime
	}
	return envelope.LockedUntil
}

func annotateTime(e *wire.Encoder, key string, moment message.Time) {
	if moment != 0 {
		e.Symbol(key)
		e.Timestamp(int64(moment))
	}
}

func annotateText(e *wire.Encoder, key string, text message.Value) {
	if !text.IsNull() {
		e.Symbol(key)
		encodeText(e, text)
	}
}

func encodeSystemProperties(e *wire.Encoder, m *message.Message, envelope *model.Envelope, extra *passthrough) {
	fields := e.Composite(wire.Properties)
	encodeID(e, m.MessageID)
	e.Value(extra.userID)
	encodeText(e, m.To)
	encodeText(e, m.Subject)
	encodeText(e, m.ReplyTo)
	encodeID(e, m.CorrelationID)
	if m.ContentType.IsNull() {
		e.Null()
	} else {
		e.Symbol(m.ContentType.String())
	}
	e.Value(extra.contentEncoding)
	encodeTimes(e, envelope, extra)
	encodeText(e, m.SessionID)
	e.Value(extra.groupSequence)
	encodeText(e, m.ReplyToSessionID)
	e.End(fields)
}

// encodeTimes writes absolute-expiry-time and creation-time. SDKs take their difference as the
// time to live, and go by the header if one is missing. To JMS they are the sender's own times.
func encodeTimes(e *wire.Encoder, envelope *model.Envelope, extra *passthrough) {
	switch {
	case envelope.ExpiresAt == 0:
		e.Value(extra.expiryTime)
		e.Value(extra.creationTime)
	case !isFromJMS(extra.annotations):
		e.Timestamp(int64(envelope.ExpiresAt))
		e.Timestamp(int64(envelope.EnqueuedAt))
	case int64(extra.expiryTime.Bits()) <= int64(envelope.EnqueuedAt):
		// The message has begun a new life since, as after a redrive, and a JMS client would take it for expired.
		e.Null()
		e.Value(extra.creationTime)
	case extra.creationTime.IsNull() || message.Duration(extra.expiryTime.Bits()-extra.creationTime.Bits()) == envelope.ExpiresAt.Sub(envelope.EnqueuedAt):
		e.Value(extra.expiryTime)
		e.Value(extra.creationTime)
	default:
		// The entity has set the time to live, and the two times would tell another.
		e.Null()
		e.Value(extra.creationTime)
	}
}

func encodeID(e *wire.Encoder, id message.Value) {
	if id.Kind == message.UUID || id.Kind == message.Uint64 || id.Kind == message.Binary {
		encodeValue(e, id)
	} else {
		encodeText(e, id)
	}
}

func encodeApplicationProperties(e *wire.Encoder, properties []message.Property) {
	if len(properties) == 0 {
		return
	}
	e.Describe(wire.ApplicationProperties)
	entries := e.Map()
	for _, property := range properties {
		switch {
		case !isDeadLetterProperty(property.Name):
			e.String(property.Name)
			encodeValue(e, property.Value)
		case !property.Value.IsNull():
			e.String(property.Name)
			encodeText(e, property.Value)
		}
	}
	e.End(entries)
}
