package servicebus

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

var jmsAnnotations = section(wire.MessageAnnotations, amqptest.Map{amqptest.Symbol("x-opt-jms-msg-type"), uint8(5)})

// relay gives what a receiver reads of a message with these sections.
func relay(t *testing.T, envelope model.Envelope, sections ...any) (got goamqp.Message) {
	t.Helper()
	var m message.Message
	if err := decodeMessage(amqptest.Encode(append(sections, section(wire.Data, []byte("x")))...), &m); err != nil {
		t.Fatal(err)
	}
	if err := got.UnmarshalBinary(encodeWhole(&m, &envelope)); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestCreationAndExpiryTimes(t *testing.T) {
	const enqueued = 1007
	at := func(milliseconds int64) any {
		if milliseconds == 0 {
			return nil
		}
		return time.UnixMilli(milliseconds)
	}
	for name, c := range map[string]struct {
		jms        bool
		ttl        any
		life       message.Time
		sent, want [2]int64
	}{
		"an expiry with no ttl":       {sent: [2]int64{1000, 9000}, want: [2]int64{1000, 9000}},
		"only an expiry":              {sent: [2]int64{0, 9000}, want: [2]int64{0, 9000}},
		"a ttl":                       {ttl: 500, life: 500, sent: [2]int64{1000, 1500}, want: [2]int64{enqueued, enqueued + 500}},
		"the entity's ttl":            {life: 500, sent: [2]int64{1000, 9000}, want: [2]int64{enqueued, enqueued + 500}},
		"JMS":                         {jms: true, sent: [2]int64{1000, 0}, want: [2]int64{1000, 0}},
		"JMS with a ttl":              {jms: true, ttl: 500, life: 500, sent: [2]int64{1000, 1500}, want: [2]int64{1000, 1500}},
		"JMS with no timestamp":       {jms: true, ttl: 500, life: 500, sent: [2]int64{0, 1500}, want: [2]int64{0, 1500}},
		"JMS after a late redrive":    {jms: true, ttl: 500, life: 500, sent: [2]int64{100, 600}, want: [2]int64{100, 0}},
		"JMS with a ttl that is cut":  {jms: true, ttl: 500, life: 100, sent: [2]int64{1000, 1500}, want: [2]int64{1000, 0}},
		"JMS with the entity's alone": {jms: true, life: 100, sent: [2]int64{1000, 0}, want: [2]int64{1000, 0}},
	} {
		sections := []any{amqptest.Composite(wire.Header, nil, nil, c.ttl)}
		if c.jms {
			sections = append(sections, jmsAnnotations)
		}
		envelope := model.Envelope{EnqueuedAt: enqueued}
		if c.life != 0 {
			envelope.ExpiresAt = enqueued + c.life
		}
		got := relay(t, envelope, append(sections, amqptest.Composite(wire.Properties, append(make([]any, 8), at(c.sent[1]), at(c.sent[0]))...))...)
		none := new(time.UnixMilli(0))
		times := [2]int64{cmp.Or(got.Properties.CreationTime, none).UnixMilli(), cmp.Or(got.Properties.AbsoluteExpiryTime, none).UnixMilli()}
		if times != c.want || got.Header.TTL.Milliseconds() != int64(c.life) {
			t.Errorf("%s: got the times %v and the ttl %s", name, times, got.Header.TTL)
		}
	}
}

func TestFirstAcquirerHoldsForTheFirstDelivery(t *testing.T) {
	for deliveries, want := range []bool{true, false} {
		got := relay(t, model.Envelope{Deliveries: uint32(deliveries)}, amqptest.Composite(wire.Header, nil, nil, nil, true))
		if got.Header.FirstAcquirer != want {
			t.Errorf("after %d deliveries first-acquirer is %t", deliveries, !want)
		}
	}
}

func TestPropertyNamesIgnoreCaseButForJMS(t *testing.T) {
	for _, others := range []int{0, 100} {
		sent, want := amqptest.Map{"Key", "first", "Été", "first"}, map[string]any{"Key": "last", "Été": "last"}
		for i := range others {
			sent, want[fmt.Sprint("p", i)] = append(sent, fmt.Sprint("p", i), "kept"), "kept"
		}
		properties := section(wire.ApplicationProperties, slices.Concat(sent, amqptest.Map{"KEY", "second", "éTÉ", "last", "key", "last"}))
		if got := relay(t, model.Envelope{}, properties).ApplicationProperties; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if got := relay(t, model.Envelope{}, jmsAnnotations, properties).ApplicationProperties; len(got) != others+5 || got["Key"] != "first" {
			t.Errorf("a JMS message has %v", got)
		}
	}
}
