package source

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
	"raftbus/transport/servicebus"
)

// convert goes by way of AMQP, so that every type arrives as it would from a sender.
// A message that can still expire keeps the time that it has left.
func convert(received *azservicebus.ReceivedMessage, expires bool) (jsonl.Message, error) {
	raw := received.RawAMQPMessage
	original := amqp.Message{
		Annotations: raw.MessageAnnotations, DeliveryAnnotations: raw.DeliveryAnnotations, ApplicationProperties: raw.ApplicationProperties,
		Data: raw.Body.Data, Sequence: raw.Body.Sequence, Value: raw.Body.Value, Footer: raw.Footer,
	}
	var life time.Duration
	if h := raw.Header; h != nil {
		original.Header, life = &amqp.MessageHeader{Durable: h.Durable, Priority: h.Priority}, h.TTL
	}
	var end time.Time
	if p := raw.Properties; p != nil {
		original.Properties = &amqp.MessageProperties{
			MessageID: p.MessageID, UserID: p.UserID, To: p.To, Subject: p.Subject, ReplyTo: p.ReplyTo, CorrelationID: p.CorrelationID,
			ContentType: p.ContentType, ContentEncoding: p.ContentEncoding, CreationTime: p.CreationTime,
			GroupID: p.GroupID, GroupSequence: p.GroupSequence, ReplyToGroupID: p.ReplyToGroupID,
		}
		if p.AbsoluteExpiryTime != nil {
			end = *p.AbsoluteExpiryTime
		}
	}
	encoded, err := original.MarshalBinary()
	if err != nil {
		return jsonl.Message{}, err
	}
	m, err := servicebus.DecodeMessage(encoded)
	if err != nil {
		return jsonl.Message{}, err
	}
	// The SDK holds them in a map, so their order is gone.
	slices.SortFunc(m.User, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
	m.ScheduledAt = min(m.ScheduledAt, message.TimeOf(time.Now()))
	m.TimeToLive = timeToLive(life, received.EnqueuedTime, end, expires)
	return jsonl.Of(m), nil
}

// timeToLive is zero for a message that never expires. The header's life stops at 49 days, and then only end tells.
func timeToLive(life time.Duration, enqueued *time.Time, end time.Time, remaining bool) message.Duration {
	const never = 9999
	if enqueued == nil {
		return message.DurationOf(life)
	}
	if life > 0 && life < math.MaxUint32*time.Millisecond {
		end = enqueued.Add(life)
	}
	if !end.After(*enqueued) || end.Year() >= never {
		return 0
	}
	start := *enqueued
	if remaining {
		start = time.Now()
	}
	return max(message.TimeOf(end).Sub(message.TimeOf(start)), message.Second)
}
