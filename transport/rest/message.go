package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"time"

	"raftbus/broker"
	"raftbus/fsm/filter"
	"raftbus/fsm/message"
)

const batchContentType = "application/vnd.microsoft.servicebus.json"

// brokerProperties is the part of the BrokerProperties JSON that a sender may set.
type brokerProperties struct {
	MessageID               *string  `json:"MessageId,omitempty"`
	CorrelationID           *string  `json:"CorrelationId,omitempty"`
	SessionID               *string  `json:"SessionId,omitempty"`
	ReplyToSessionID        *string  `json:"ReplyToSessionId,omitempty"`
	Label                   *string  `json:",omitempty"`
	To                      *string  `json:",omitempty"`
	ReplyTo                 *string  `json:",omitempty"`
	PartitionKey            *string  `json:",omitempty"`
	ContentType             *string  `json:",omitempty"`
	TimeToLive              *float64 `json:",omitempty"`
	TimeToLiveTimeSpan      string   `json:",omitempty"`
	ScheduledEnqueueTimeUtc string   `json:",omitempty"`
}

type textField struct {
	text  **string
	value *message.Value
}

func (b *brokerProperties) textFields(p *message.Properties) []textField {
	return []textField{
		{&b.MessageID, &p.MessageID}, {&b.CorrelationID, &p.CorrelationID}, {&b.SessionID, &p.SessionID},
		{&b.ReplyToSessionID, &p.ReplyToSessionID}, {&b.Label, &p.Subject}, {&b.To, &p.To}, {&b.ReplyTo, &p.ReplyTo},
		{&b.PartitionKey, &p.PartitionKey}, {&b.ContentType, &p.ContentType},
	}
}

func (b *brokerProperties) copyTo(p *message.Properties) error {
	for _, field := range b.textFields(p) {
		if *field.text != nil {
			*field.value = message.StringValue(**field.text)
		}
	}
	if b.TimeToLiveTimeSpan != "" {
		span, err := filter.ParseTimeSpan(b.TimeToLiveTimeSpan)
		if err != nil {
			return fmt.Errorf("TimeToLiveTimeSpan %q is not written like 0.00:00:40.", b.TimeToLiveTimeSpan)
		}
		b.TimeToLive = new(float64(span.Int()) / message.TicksPerMillisecond / float64(message.Second))
	}
	if b.TimeToLive != nil {
		if *b.TimeToLive <= 0 {
			return errors.New("TimeToLive must be a positive number of seconds.")
		}
		p.TimeToLive = message.Duration(min(max(*b.TimeToLive*float64(message.Second), 1), float64(message.Forever)))
	}
	if b.ScheduledEnqueueTimeUtc != "" {
		moment, err := time.Parse(http.TimeFormat, b.ScheduledEnqueueTimeUtc)
		if err != nil {
			moment, err = time.Parse(time.RFC3339, b.ScheduledEnqueueTimeUtc)
		}
		if err != nil {
			return fmt.Errorf("ScheduledEnqueueTimeUtc %q is not written like %q or %q.", b.ScheduledEnqueueTimeUtc, http.TimeFormat, "2006-01-02T15:04:05Z")
		}
		p.ScheduledAt = max(message.TimeOf(moment), 0)
	}
	return nil
}

// readMessages reads the one message or the batch of a send request.
func readMessages(header http.Header, body []byte) ([]*message.Message, error) {
	contentType := header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType == batchContentType {
		return readBatch(body)
	}
	m := &message.Message{Body: body}
	m.User = readPropertyHeaders(header)
	if contentType != "" {
		m.ContentType = message.StringValue(contentType)
	}
	var properties brokerProperties
	if text := header.Get(brokerPropertiesHeader); text != "" {
		if err := json.Unmarshal([]byte(text), &properties); err != nil {
			return nil, fmt.Errorf("The BrokerProperties header is not valid: %w", err)
		}
	}
	return []*message.Message{m}, properties.copyTo(&m.Properties)
}

type batchItem struct {
	Body             string
	BrokerProperties brokerProperties
	UserProperties   map[string]json.RawMessage
}

func readBatch(body []byte) ([]*message.Message, error) {
	var items []json.RawMessage
	if err := json.Unmarshal(body, &items); err != nil {
		return nil, fmt.Errorf("A batch must be a JSON array: %w", err)
	}
	if len(items) > broker.MaxBatchMessages {
		return nil, fmt.Errorf("A batch can hold at most %d messages.", broker.MaxBatchMessages)
	}
	messages := make([]*message.Message, len(items))
	for i, raw := range items {
		var item batchItem
		if err := json.Unmarshal(raw, &item); err != nil {
			return nil, fmt.Errorf("Message %d of the batch must be an object with a string Body, BrokerProperties and UserProperties: %w", i+1, err)
		}
		m := &message.Message{Body: []byte(item.Body)}
		if err := item.BrokerProperties.copyTo(&m.Properties); err != nil {
			return nil, fmt.Errorf("Message %d of the batch: %w", i+1, err)
		}
		for _, name := range slices.Sorted(maps.Keys(item.UserProperties)) {
			value, err := readValue(item.UserProperties[name])
			if err != nil {
				return nil, fmt.Errorf("Message %d of the batch: the property %q is not valid: %w", i+1, name, err)
			}
			m.User = append(m.User, message.Property{Name: name, Value: value})
		}
		m.MergeRepeats()
		messages[i] = m
	}
	return messages, nil
}
