package source

import (
	"math"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
	"raftbus/transport/servicebus"
)

// convert reads the message that a verbatimConn has put in the body, so that every type arrives as it would from a sender.
// A message that can still expire keeps the time that it has left.
func convert(received *azservicebus.ReceivedMessage, expires bool) (jsonl.Message, error) {
	m, err := servicebus.DecodeMessage(received.Body)
	if err != nil {
		return jsonl.Message{}, err
	}
	var life time.Duration
	if h := received.RawAMQPMessage.Header; h != nil {
		life = h.TTL
	}
	var end time.Time
	if p := received.RawAMQPMessage.Properties; p != nil && p.AbsoluteExpiryTime != nil {
		end = *p.AbsoluteExpiryTime
	}
	m.ScheduledAt = min(m.ScheduledAt, message.TimeOf(time.Now()))
	m.TimeToLive = timeToLive(life, received.EnqueuedTime, end, expires)
	return jsonl.Of(m), nil
}

// timeToLive is zero for a message that never expires. The header's life stops at 49 days, and then only end tells.
// Without a life, end is just what the sender wrote, and expires nothing.
func timeToLive(life time.Duration, enqueued *time.Time, end time.Time, remaining bool) message.Duration {
	const never = 9999
	if enqueued == nil || life == 0 {
		return message.DurationOf(life)
	}
	if life < math.MaxUint32*time.Millisecond {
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
