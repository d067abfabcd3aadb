package servicebus

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

func encodeWhole(m *message.Message, envelope *model.Envelope) []byte {
	head, tail := encodeMessage(nil, m, len(m.Body), envelope)
	return slices.Concat(head, m.Body, tail)
}

func section(descriptor wire.Descriptor, value any) amqptest.Described {
	return amqptest.Described{Descriptor: descriptor, Value: value}
}

func TestEveryKindOfValueSurvives(t *testing.T) {
	values := []message.Value{
		{}, message.BoolValue(true), message.IntValue(message.Int8, -1), message.IntValue(message.Int16, -300),
		message.IntValue(message.Int32, -1), message.IntValue(message.Int64, math.MinInt64),
		{Kind: message.Uint8, Bits: 255}, {Kind: message.Uint16, Bits: 65535}, {Kind: message.Uint32}, {Kind: message.Uint64, Bits: math.MaxUint64},
		{Kind: message.Float32, Bits: uint64(math.Float32bits(-1.5))}, message.FloatValue(0.1), {Kind: message.Char, Bits: '❤'},
		message.IntValue(message.Timestamp, -5), message.IntValue(message.TimeSpan, -7), message.IntValue(message.DateTimeOffset, 8),
		message.StringValue(strings.Repeat("é", 200)), {Kind: message.Symbol, Text: "s"}, {Kind: message.URI, Text: "urn:x"},
		{Kind: message.Binary, Text: "\x00\xff"}, message.UUIDValue([16]byte{1, 2}), {Kind: message.Decimal, Text: "0123456789abcdef"},
		{Kind: message.Opaque, Text: string(amqptest.Encode([]any{"a", amqptest.Map{"b", true}}))},
	}
	for kind, value := range values {
		var e wire.Encoder
		encodeValue(&e, value)
		encoded, _, err := wire.Cut(e.Buffer)
		if got := decodeValue(encoded); err != nil || got != value || int(got.Kind) != kind {
			t.Errorf("%+v came back as %+v (%v)", value, got, err)
		}
	}
}

func TestDeliveredMessageAsGoAMQPReadsIt(t *testing.T) {
	stored := message.Message{Body: []byte("body"), Properties: message.Properties{
		MessageID: message.StringValue("id"), Subject: message.IntValue(message.Int32, 5), PartitionKey: message.StringValue("p"),
		User: []message.Property{{Name: model.DeadLetterReason, Value: message.IntValue(message.Int32, 7)}, {Name: model.DeadLetterErrorDescription}},
	}}
	envelope := model.Envelope{Sequence: 3, Deliveries: 2, EnqueuedAt: 1000, ExpiresAt: 6000, LockedUntil: 2000, Token: model.LockToken{9}, State: model.StateDeferred}
	var got goamqp.Message
	if err := got.UnmarshalBinary(encodeWhole(&stored, &envelope)); err != nil {
		t.Fatal(err)
	}
	for _, pair := range [][2]any{
		{got.Header, &goamqp.MessageHeader{Priority: 4, TTL: 5 * time.Second, DeliveryCount: 2}},
		{got.DeliveryAnnotations, goamqp.Annotations{annotationLockToken: goamqp.UUID{9}}},
		{got.Annotations[annotationSequenceNumber], int64(3)}, {got.Annotations[annotationState], int32(1)},
		{got.Annotations[annotationLockedUntil].(time.Time).UnixMilli(), int64(2000)},
		{got.Annotations[annotationPartitionKey], "p"}, {len(got.Annotations), 5},
		{got.Properties.AbsoluteExpiryTime.Sub(*got.Properties.CreationTime), 5 * time.Second},
		{*got.Properties.Subject, "5"}, {got.ApplicationProperties, map[string]any{model.DeadLetterReason: "7"}},
		{got.Data, [][]byte{[]byte("body")}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %#v, want %#v", pair[0], pair[1])
		}
	}
}

func TestTimeToLiveBeyondTheHeader(t *testing.T) {
	created := time.UnixMilli(5000)
	properties := amqptest.Composite(wire.Properties, nil, nil, nil, nil, nil, nil, nil, nil, created.Add(100*24*time.Hour), created)
	for ttl, want := range map[int]message.Duration{math.MaxUint32: 100 * message.Day, 1000: message.Second} {
		var m message.Message
		if err := decodeMessage(amqptest.Encode(amqptest.Composite(wire.Header, nil, nil, ttl), properties), &m); err != nil || m.TimeToLive != want {
			t.Errorf("ttl %d: got %d, %v", ttl, m.TimeToLive, err)
		}
	}
}

func TestMalformedMessages(t *testing.T) {
	data := section(wire.Data, []byte("x"))
	for want, encoded := range map[string][]byte{
		"no message section":      amqptest.Encode("bare"),
		"in place of a binary":    amqptest.Encode(section(wire.Data, "text")),
		"of one kind":             amqptest.Encode(data, section(wire.AMQPValue, true)),
		"in a row":                amqptest.Encode(data, amqptest.Composite(wire.Header), data),
		"time to live is zero":    amqptest.Encode(amqptest.Composite(wire.Header, nil, nil, 0)),
		"name is not a string":    amqptest.Encode(section(wire.ApplicationProperties, amqptest.Map{1, 2})),
		"must be a timestamp":     amqptest.Encode(section(wire.MessageAnnotations, amqptest.Map{annotationScheduledTime, "soon"})),
		"must be a string, uuid":  amqptest.Encode(amqptest.Composite(wire.Properties, true)),
		"past the end":            {0x00, 0x53, 0x77, 0xc0, 0x02, 0x01, 0xa1},
		"annotation's key is a l": amqptest.Encode(section(wire.DeliveryAnnotations, amqptest.Map{[]any{}, 2})),
	} {
		if err := decodeMessage(encoded, new(message.Message)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"q": "q", "/a/b/": "a/b", "amqps://host:5671/t/Subscriptions/s": "t/Subscriptions/s", "/q/%24management": "q/$management", "sb://host": "",
	} {
		if got := pathOf(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func sampleMessage(t testing.TB) []byte {
	encoded, err := (&goamqp.Message{
		Properties:            &goamqp.MessageProperties{MessageID: "0123456789abcdef0123456789abcdef"},
		ApplicationProperties: map[string]any{"color": "red"},
		Data:                  [][]byte{make([]byte, 1024)},
	}).MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// Whatever a sender gets past the decoder reaches receivers well formed, with the same body.
func FuzzMessage(f *testing.F) {
	f.Add(sampleMessage(f))
	f.Add(amqptest.Encode(amqptest.Composite(wire.Header, true, uint8(1), 5), section(wire.MessageAnnotations, amqptest.Map{"a", "b"}),
		section(wire.AMQPValue, amqptest.Map{}), section(wire.Footer, amqptest.Map{"c", nil})))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		_, _ = decodeBatch(encoded)
		var first, second message.Message
		if decodeMessage(encoded, &first) != nil {
			return
		}
		if err := decodeMessage(encodeWhole(&first, &model.Envelope{}), &second); err != nil {
			t.Fatal(err)
		}
		if first.Format != second.Format || !bytes.Equal(first.Body, second.Body) || first.MessageID != second.MessageID {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}

func BenchmarkDecodeMessage(b *testing.B) {
	b.ReportAllocs()
	encoded, m := sampleMessage(b), new(message.Message)
	for b.Loop() {
		if err := decodeMessage(encoded, m); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncodeMessage(b *testing.B) {
	b.ReportAllocs()
	var m message.Message
	if err := decodeMessage(sampleMessage(b), &m); err != nil {
		b.Fatal(err)
	}
	var head []byte
	for b.Loop() {
		head, _ = encodeMessage(head[:0], &m, len(m.Body), &model.Envelope{Sequence: 1 << 20, EnqueuedAt: 1, LockedUntil: 2})
	}
}
