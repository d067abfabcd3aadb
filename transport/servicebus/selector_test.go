package servicebus

import (
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
)

// Package filter reads these fields from the stored passthrough, which this package writes.
func TestSelectorsSeeTheHeadersThatASenderSet(t *testing.T) {
	sent := &amqp.Message{
		Header:     &amqp.MessageHeader{Durable: true, Priority: 200},
		Properties: &amqp.MessageProperties{UserID: []byte("ann"), ContentEncoding: new("gzip"), CreationTime: new(time.UnixMilli(1234567890123)), GroupSequence: new(uint32(70000))},
	}
	const all = "JMSDeliveryMode = 'PERSISTENT' AND JMSPriority = 9 AND JMSXUserID = 'ann' AND JMSTimestamp = 1234567890123 AND JMSXGroupSeq = 70000"
	long := *sent
	long.Annotations = amqp.Annotations{"x-opt-long": string(make([]byte, 300))}
	for m, selector := range map[*amqp.Message]string{
		sent: all, &long: all,
		{Header: &amqp.MessageHeader{Priority: 0}, Properties: &amqp.MessageProperties{GroupSequence: new(uint32(0))}}: "JMSPriority = 0 AND " +
			"JMSDeliveryMode = 'NON_PERSISTENT' AND JMSXGroupSeq = 0 AND JMSXUserID IS NULL AND JMSTimestamp = 0",
	} {
		m.Data = [][]byte{{1}}
		encoded, err := m.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		var stored message.Message
		if err := decodeMessage(encoded, &stored); err != nil {
			t.Fatal(err)
		}
		compiled, err := filter.CompileSelector(selector)
		if err != nil {
			t.Fatal(err)
		}
		if matched, err := compiled.Match(&filter.Subject{Properties: &stored.Properties}); !matched {
			t.Errorf("%s does not hold for %x: %v", selector, stored.Passthrough, err)
		}
	}
}
