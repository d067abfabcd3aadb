package servicebus

import (
	"fmt"
	"slices"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/wire"
)

// DecodeMessage reads an encoded AMQP message as a sender's, but keeps properties whose names differ only in case. The result's body shares encoded.
func DecodeMessage(encoded []byte) (*message.Message, error) {
	m := new(message.Message)
	return m, decodeMerging(encoded, m, false)
}

// AdmitForeign checks the parts of a message that hold AMQP, for a message that came by another
// protocol. They go to receivers unread, so only what a link would have accepted is kept.
func AdmitForeign(m *message.Message) error {
	for _, property := range m.User {
		if property.Value.Kind != message.Opaque {
			continue
		}
		value, rest, err := wire.Cut([]byte(property.Value.Text))
		if err != nil || len(rest) > 0 || value.Validate() != nil {
			return fmt.Errorf("the property %.100q is not one AMQP value", property.Name)
		}
	}
	if m.Format == message.Sections {
		var s sections
		if err := s.split(m.Body); err != nil || len(s.body) != len(m.Body) {
			return fmt.Errorf("its %d bytes of AMQP are not the sections of a body", len(m.Body))
		}
	}
	if len(m.Passthrough) == 0 {
		return nil
	}
	if list, _, err := wire.Cut(m.Passthrough); err != nil || list.Validate() != nil {
		return fmt.Errorf("its %d bytes of AMQP fields are malformed", len(m.Passthrough))
	}
	head, tail := encodeMessage(nil, &message.Message{Properties: message.Properties{Passthrough: m.Passthrough}}, 0, new(model.Envelope))
	again, err := DecodeMessage(slices.Concat(head, tail))
	if err != nil {
		return fmt.Errorf("its AMQP fields are malformed: %w", err)
	}
	m.Passthrough = again.Passthrough
	return nil
}
