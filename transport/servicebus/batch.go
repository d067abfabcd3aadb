package servicebus

import (
	"errors"
	"fmt"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

const batchFormat = 0x80013700

// batch reads the messages in a batch's data sections. Their bodies share its bytes.
type batch struct {
	count, read int
	rest        []byte
}

func openBatch(encoded []byte) (*batch, error) {
	var envelope sections
	if err := envelope.split(encoded); err != nil {
		return nil, err
	}
	if envelope.bodyType != wire.Data {
		return nil, errors.New("a batch holds its messages in data sections, and this one has none")
	}
	return &batch{count: envelope.bodyCount, rest: envelope.body}, nil
}

// next decodes up to so many more messages.
func (b *batch) next(most int) ([]*message.Message, error) {
	messages := make([]*message.Message, min(most, b.count-b.read))
	for i := range messages {
		var section wire.Value
		section, b.rest, _ = wire.Cut(b.rest)
		_, data := section.Described()
		messages[i] = new(message.Message)
		b.read++
		if err := decodeMessage(data.Bytes(), messages[i]); err != nil {
			return nil, fmt.Errorf("in message %d of the batch, %w", b.read, err)
		}
	}
	return messages, nil
}

// decodeBatch decodes all messages at once. It is not for a long batch.
func decodeBatch(encoded []byte) ([]*message.Message, error) {
	b, err := openBatch(encoded)
	if err != nil {
		return nil, err
	}
	if b.count > broker.MaxBatchMessages {
		return nil, fmt.Errorf("the batch has more messages than the limit of %d", broker.MaxBatchMessages)
	}
	return b.next(b.count)
}

// asLongBatch reports false for any delivery but a batch of more messages than decodeBatch takes.
func asLongBatch(delivery *amqp.Delivery, payload []byte) (broker.LongBatch, bool) {
	const leastSectionBytes = 4
	if delivery.Format != batchFormat || delivery.Refusal != nil || len(payload) <= leastSectionBytes*broker.MaxBatchMessages {
		return broker.LongBatch{}, false
	}
	b, err := openBatch(payload)
	if err != nil || b.count <= broker.MaxBatchMessages {
		return broker.LongBatch{}, false
	}
	return broker.LongBatch{Messages: b.count, Bytes: len(b.rest), Next: func(most int) ([]*message.Message, error) {
		messages, err := b.next(most)
		if err != nil {
			return nil, malformed("batch", err)
		}
		return messages, nil
	}}, true
}
