package servicebus

import (
	"errors"
	"fmt"
	"math"

	"raftbus/fsm/message"
	"raftbus/transport/amqp/wire"
)

const (
	annotationSequenceNumber        = "x-opt-sequence-number"
	annotationEnqueueSequenceNumber = "x-opt-enqueue-sequence-number"
	annotationEnqueuedTime          = "x-opt-enqueued-time"
	annotationLockedUntil           = "x-opt-locked-until"
	annotationLockToken             = "x-opt-lock-token"
	annotationScheduledTime         = "x-opt-scheduled-enqueue-time"
	annotationDeliveryTime          = "x-opt-delivery-time"
	annotationState                 = "x-opt-message-state"
	annotationPartitionKey          = "x-opt-partition-key"
	annotationViaPartitionKey       = "x-opt-via-partition-key"
	annotationPartitionID           = "x-opt-partition-id"
	annotationDeadLetterSource      = "x-opt-deadletter-source"
)

var errZeroTimeToLive = errors.New("its time to live is zero, and must be positive")

// sections is a view of an encoded message. Absent sections are null.
type sections struct {
	header, deliveryAnnotations, annotations, properties, applicationProperties wire.Value
	// body is all body sections, as encoded. The first one has bodyType and holds firstBody.
	body      []byte
	bodyCount int
	bodyType  wire.Descriptor
	firstBody wire.Value
	// footer is the whole section, as encoded.
	footer []byte
}

// split validates the whole message, so that what one client sends cannot break the decoder of another.
func (s *sections) split(encoded []byte) error {
	var bodyOnwards []byte
	for len(encoded) > 0 {
		section, rest, err := wire.Cut(encoded)
		if err != nil {
			return err
		}
		descriptor, content := section.Composite()
		if err := content.Validate(); err != nil {
			return err
		}
		size, want := len(encoded)-len(rest), wire.Map
		switch descriptor {
		case wire.Header:
			s.header, want = content, wire.List
		case wire.DeliveryAnnotations:
			s.deliveryAnnotations = content
		case wire.MessageAnnotations:
			s.annotations = content
		case wire.Properties:
			s.properties, want = content, wire.List
		case wire.ApplicationProperties:
			s.applicationProperties = content
		case wire.Footer:
			s.footer = encoded[:size]
		case wire.Data, wire.AMQPSequence, wire.AMQPValue:
			if s.bodyCount == 0 {
				bodyOnwards, s.bodyType, s.firstBody = encoded, descriptor, content
			} else if descriptor != s.bodyType || len(s.body)+len(encoded) != len(bodyOnwards) {
				return errors.New("its body sections are not of one kind and in a row")
			}
			s.body, want = bodyOnwards[:len(s.body)+size], bodyContentType(descriptor, content)
			s.bodyCount++
		default:
			return fmt.Errorf("it has a %s that is no message section", section.Type())
		}
		if content.Type() != want && !content.IsNull() {
			return fmt.Errorf("section 0x%x holds a %s in place of a %s", uint64(descriptor), content.Type(), want)
		}
		encoded = rest
	}
	return nil
}

func bodyContentType(section wire.Descriptor, content wire.Value) wire.Type {
	switch section {
	case wire.Data:
		return wire.Binary
	case wire.AMQPSequence:
		return wire.List
	default:
		return content.Type()
	}
}

// decodeMessage reads a message as a sender wrote it. Only the body shares encoded.
func decodeMessage(encoded []byte, m *message.Message) error {
	return decodeMerging(encoded, m, true)
}

// decodeMerging makes one property of those whose names differ only in case if merge is set, and the message is not from JMS.
func decodeMerging(encoded []byte, m *message.Message, merge bool) error {
	var s sections
	if err := s.split(encoded); err != nil {
		return err
	}
	*m = message.Message{Format: message.Sections, Body: s.body}
	if s.bodyCount == 1 && s.bodyType == wire.Data {
		m.Format, m.Body = message.Bytes, s.firstBody.Bytes()
	}
	extra := passthrough{footer: s.footer}

	header := s.header.Items()
	extra.durable, extra.priority = header.Bool(), header.Typed(wire.Ubyte)
	ttl, hasTTL := header.OptionalUint()
	if hasTTL && ttl == 0 {
		return errZeroTimeToLive
	}
	m.TimeToLive, extra.firstAcquirer = message.Duration(ttl), header.Typed(wire.Bool)

	fields := s.properties.Items()
	m.MessageID = decodeID(&fields)
	extra.userID = fields.Typed(wire.Binary)
	m.To, m.Subject, m.ReplyTo = decodeText(&fields), decodeText(&fields), decodeText(&fields)
	m.CorrelationID, m.ContentType = decodeID(&fields), decodeText(&fields)
	extra.contentEncoding = fields.Typed(wire.Symbol)
	expiry := fields.Typed(wire.Timestamp)
	extra.creationTime = fields.Typed(wire.Timestamp)
	m.SessionID = decodeText(&fields)
	extra.groupSequence = fields.Typed(wire.Uint)
	m.ReplyToSessionID = decodeText(&fields)
	if ttl == math.MaxUint32 && !expiry.IsNull() && !extra.creationTime.IsNull() {
		// The header cannot hold more than 49 days, so a longer life is told by these two.
		span := message.Duration(expiry.Bits() - extra.creationTime.Bits())
		m.TimeToLive = min(max(m.TimeToLive, span), message.Forever)
	}

	var err error
	if m.User, err = decodeProperties(s.applicationProperties); err != nil {
		return err
	}
	if extra.annotations, err = decodeAnnotations(s.annotations, &m.Properties); err != nil {
		return err
	}
	if extra.deliveryAnnotations, err = decodeAnnotations(s.deliveryAnnotations, new(message.Properties)); err != nil {
		return err
	}
	fromJMS := isFromJMS(extra.annotations)
	if merge && !fromJMS {
		m.MergeRepeats()
	}
	if fromJMS || !hasTTL {
		extra.expiryTime = expiry
	}
	m.Passthrough = extra.encode()
	return errors.Join(header.Err(), fields.Err())
}

// isFromJMS looks in an encoded map of annotations for the one that JMS clients give every message.
// Such a message keeps its own times, and its property names are case-sensitive.
func isFromJMS(annotations []byte) bool {
	if len(annotations) == 0 {
		return false
	}
	entries, _, _ := wire.Cut(annotations)
	_, found := entries.Lookup("x-opt-jms-msg-type")
	return found
}

func decodeText(fields *wire.Items) message.Value { return textValue(fields.Typed(wire.String)) }

func decodeID(fields *wire.Items) message.Value {
	id := fields.Next()
	switch id.Type() {
	case wire.Null, wire.String, wire.UUID, wire.Ulong, wire.Binary:
		return decodeValue(id)
	case wire.Symbol:
		return textValue(id)
	default:
		if number, ok := id.Int(); ok && number >= 0 {
			return message.Value{Kind: message.Uint64, Bits: uint64(number)}
		}
		fields.Fail(fmt.Errorf("an id is a %s, and must be a string, uuid, ulong or binary", id.Type()))
		return message.Value{}
	}
}

func decodeMoment(name string, value wire.Value) (message.Time, error) {
	if _, isInteger := value.Int(); !isInteger && value.Type() != wire.Timestamp && !value.IsNull() {
		return 0, fmt.Errorf("%s is a %s, and must be a timestamp or a long", name, value.Type())
	}
	return min(max(message.Time(value.Bits()), 0), message.EndOfTime), nil
}

// decodeAnnotations takes those that a sender may set, drops those that are the broker's
// to set, and returns the others as an encoded map, or nil.
func decodeAnnotations(annotations wire.Value, p *message.Properties) ([]byte, error) {
	var others wire.Encoder
	var mark wire.Mark
	var deliveryTime message.Time
	for entries := annotations.Items(); entries.More(); {
		key, value := entries.Next(), entries.Next()
		if !key.IsText() && key.Type() != wire.Ulong && key.Type() != wire.Long {
			return nil, fmt.Errorf("an annotation's key is a %s", key.Type())
		}
		if string(key.Bytes()) == annotationDeliveryTime {
			// This is JMS's delivery delay. It also stays with the message, whose receiver can ask for it.
			moment, err := decodeMoment(annotationDeliveryTime, value)
			if err != nil {
				return nil, err
			}
			deliveryTime = moment
		}
		switch string(key.Bytes()) {
		case annotationPartitionKey:
			p.PartitionKey = textValue(value)
		case annotationViaPartitionKey:
			p.ViaPartitionKey = textValue(value)
		case annotationScheduledTime:
			var err error
			if p.ScheduledAt, err = decodeMoment(annotationScheduledTime, value); err != nil {
				return nil, err
			}
		case annotationSequenceNumber, annotationEnqueueSequenceNumber, annotationEnqueuedTime, annotationLockedUntil,
			annotationLockToken, annotationState, annotationPartitionID, annotationDeadLetterSource:
		default:
			if others.Buffer == nil {
				mark = others.Map()
			}
			others.Value(key)
			others.Value(value)
		}
	}
	p.ScheduledAt = max(p.ScheduledAt, deliveryTime)
	if others.Buffer != nil {
		others.End(mark)
	}
	return others.Buffer, nil
}
