// Package jsonl is a message as a JSON object, and a file of messages as JSON Lines.
//
// A message that is written and read again is the same message: ids and properties keep
// their types, and the body its bytes. A field that is not known is an error, so that
// a file of something else is never taken for empty messages.
package jsonl

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Message is one message. Every field may be left out.
type Message struct {
	Stored

	MessageID        Value `json:"messageId,omitzero"`
	SessionID        Value `json:"sessionId,omitzero"`
	CorrelationID    Value `json:"correlationId,omitzero"`
	Subject          Value `json:"subject,omitzero"`
	ContentType      Value `json:"contentType,omitzero"`
	To               Value `json:"to,omitzero"`
	ReplyTo          Value `json:"replyTo,omitzero"`
	ReplyToSessionID Value `json:"replyToSessionId,omitzero"`
	PartitionKey     Value `json:"partitionKey,omitzero"`
	ViaPartitionKey  Value `json:"viaPartitionKey,omitzero"`
	DeadLetterSource Value `json:"deadLetterSource,omitzero"`
	// TimeToLive is written as 30s or PT30S.
	TimeToLive           string     `json:"timeToLive,omitempty"`
	ScheduledEnqueueTime time.Time  `json:"scheduledEnqueueTime,omitzero"`
	Properties           Properties `json:"properties,omitempty"`

	// At most one of these is set. Body is text, and on reading also any JSON value, which stands
	// for its own source. BodyAMQP is the encoded sections of a body that is not plain bytes.
	Body       text   `json:"body,omitempty"`
	BodyBase64 []byte `json:"bodyBase64,omitempty"`
	BodyAMQP   []byte `json:"bodyAmqp,omitempty"`
	// AMQP holds the annotations and other AMQP fields that mean nothing to the broker.
	AMQP []byte `json:"amqp,omitempty"`
}

// Stored is what the broker knows of a message. Sending ignores it.
type Stored struct {
	// Entity is the path that held the message.
	Entity         string    `json:"entity,omitempty"`
	SequenceNumber int64     `json:"sequenceNumber,omitempty"`
	State          string    `json:"state,omitempty"`
	EnqueuedTime   time.Time `json:"enqueuedTime,omitzero"`
	ExpiresAt      time.Time `json:"expiresAt,omitzero"`
	LockedUntil    time.Time `json:"lockedUntil,omitzero"`
	// ETag is set for a dead letter. A repair hands it back, and is refused if the message has changed since.
	ETag string `json:"etag,omitempty"`
	// DeliveryCount counts the deliveries before this look at it.
	DeliveryCount uint32 `json:"deliveryCount,omitempty"`
	// These are an archived message's. WasDeadLetter marks one that was consumed from a dead-letter queue.
	Outcome       string    `json:"outcome,omitempty"`
	ArchivedTime  time.Time `json:"archivedTime,omitzero"`
	SettledBy     string    `json:"settledBy,omitempty"`
	WasDeadLetter bool      `json:"wasDeadLetter,omitempty"`
	// BodySize is that of the whole body. With BodyCut only its start is here, and the message cannot be sent.
	BodySize int  `json:"bodySize,omitempty"`
	BodyCut  bool `json:"bodyCut,omitempty"`
}

type field struct {
	name   string
	json   *Value
	stored *message.Value
}

// fields starts with the two ids that need not be strings.
func (m *Message) fields(p *message.Properties) []field {
	return []field{
		{"messageId", &m.MessageID, &p.MessageID}, {"correlationId", &m.CorrelationID, &p.CorrelationID},
		{"sessionId", &m.SessionID, &p.SessionID}, {"subject", &m.Subject, &p.Subject}, {"contentType", &m.ContentType, &p.ContentType},
		{"to", &m.To, &p.To}, {"replyTo", &m.ReplyTo, &p.ReplyTo}, {"replyToSessionId", &m.ReplyToSessionID, &p.ReplyToSessionID},
		{"partitionKey", &m.PartitionKey, &p.PartitionKey}, {"viaPartitionKey", &m.ViaPartitionKey, &p.ViaPartitionKey},
		{"deadLetterSource", &m.DeadLetterSource, &p.DeadLetterSource},
	}
}

// Time converts a moment that may be unset.
func Time(moment message.Time) time.Time {
	if moment == 0 {
		return time.Time{}
	}
	return max(min(moment, message.EndOfTime), message.TimeOfTicks(0)).Std()
}

// Of converts a message as it was sent.
func Of(sent *message.Message) Message {
	m := Message{ScheduledEnqueueTime: Time(sent.ScheduledAt), Properties: sent.User, AMQP: sent.Passthrough}
	for _, f := range m.fields(&sent.Properties) {
		*f.json = Value(*f.stored)
	}
	if sent.TimeToLive != 0 {
		m.TimeToLive = duration.ISO(sent.TimeToLive)
	}
	switch {
	case sent.Format == message.Sections:
		m.BodyAMQP = sent.Body
	case utf8.Valid(sent.Body):
		m.Body = text(sent.Body)
	default:
		m.BodyBase64 = sent.Body
	}
	return m
}

// OfStored converts a message that an entity holds.
func OfStored(path model.Path, sent *message.Message, envelope *model.Envelope) Message {
	m := Of(sent)
	m.Stored = Stored{
		Entity: path.String(), SequenceNumber: envelope.Sequence, State: envelope.StateName(),
		EnqueuedTime: Time(envelope.EnqueuedAt), ExpiresAt: Time(envelope.ExpiresAt), DeliveryCount: envelope.Deliveries, BodySize: len(sent.Body),
	}
	if a := envelope.Archived; a != nil {
		m.Outcome, m.ArchivedTime, m.SettledBy = a.Outcome.String(), Time(a.At), a.By
		m.WasDeadLetter = envelope.Cause != model.NoCause
	}
	if envelope.Availability == model.Locked {
		m.LockedUntil = Time(envelope.LockedUntil)
	}
	if path.Sub == model.DeadLetterQueue {
		m.ETag = envelope.ETag()
	}
	return m
}

// CutBody keeps at most so many bytes of the body.
func (m *Message) CutBody(most int) {
	m.BodyCut = max(len(m.Body), len(m.BodyBase64), len(m.BodyAMQP)) > most
	end := min(most, len(m.Body))
	for end > 0 && end < len(m.Body) && !utf8.RuneStart(m.Body[end]) {
		end--
	}
	// Copies, so that the whole body can be freed.
	m.Body = text([]byte(m.Body[:end]))
	m.BodyBase64 = append([]byte(nil), m.BodyBase64[:min(most, len(m.BodyBase64))]...)
	m.BodyAMQP = append([]byte(nil), m.BodyAMQP[:min(most, len(m.BodyAMQP))]...)
}

// Size is about what the message counts against the limit on a batch, and never less.
func (m *Message) Size() int {
	const overhead = 16
	size := len(m.Body) + len(m.BodyBase64) + len(m.BodyAMQP) + len(m.AMQP)
	for _, f := range m.fields(new(message.Properties)) {
		size += len(f.json.Text) + overhead
	}
	for _, property := range m.Properties {
		size += len(property.Name) + len(property.Value.Text) + overhead
	}
	return size
}

// Sendable converts back. It does not look inside the fields that hold AMQP.
func (m *Message) Sendable() (*message.Message, error) {
	sent := &message.Message{Body: []byte(m.Body)}
	sent.User, sent.Passthrough = m.Properties, m.AMQP
	switch {
	case m.BodyCut:
		return nil, errors.New("the body was cut short, so the message cannot be sent")
	case min(len(m.Body), 1)+min(len(m.BodyBase64), 1)+min(len(m.BodyAMQP), 1) > 1:
		return nil, errors.New("give only one of body, bodyBase64 and bodyAmqp")
	case len(m.BodyBase64) > 0:
		sent.Body = m.BodyBase64
	case len(m.BodyAMQP) > 0:
		sent.Format, sent.Body = message.Sections, m.BodyAMQP
	}
	for i, f := range m.fields(&sent.Properties) {
		switch kind, isID := f.json.Kind, i < 2; {
		case kind == message.Null, kind == message.String, isID && (kind == message.UUID || kind == message.Uint64 || kind == message.Binary):
			*f.stored = message.Value(*f.json)
		default:
			return nil, fmt.Errorf("%s must be a string, not %s", f.name, typeNames[kind])
		}
	}
	if m.TimeToLive != "" {
		var err error
		if sent.TimeToLive, err = duration.Parse(m.TimeToLive); err != nil || sent.TimeToLive == 0 {
			return nil, fmt.Errorf("timeToLive: %w", cmp.Or(err, errors.New("it must be above zero")))
		}
	}
	if !m.ScheduledEnqueueTime.IsZero() {
		sent.ScheduledAt = message.TimeOf(m.ScheduledEnqueueTime)
	}
	return sent, nil
}
