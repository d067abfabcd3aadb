package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/jsonl"
	"raftbus/transport/servicebus"
)

const (
	// escapedBytes is the most that JSON makes of one byte.
	escapedBytes = 6
	// maxBatchBytes holds a batch or a message of 1 MiB, however it is escaped.
	maxBatchBytes = 8 << 20
	// maxSendBytes holds the largest message in base64.
	maxSendBytes = 160 << 20
)

var errNotABatch = errors.New(`it must be written {"messages": [...]}`)

// Sent is the answer to a batch. It counts all that were accepted, and then those among them that no receiver will get.
type Sent struct {
	Sent int `json:"sent"`
	model.Undelivered
}

// placeMessages goes past duplicate detection and the rules, so it drops nothing.
func placeMessages(target broker.Target, ctx context.Context, messages []*message.Message) (model.Undelivered, error) { //nolint:revive // It stands in for a method of Target.
	return model.Undelivered{}, target.Place(ctx, messages)
}

// withMessages reads a request's Messages and has store take them.
func withMessages(right model.Rights, store func(broker.Target, context.Context, []*message.Message) (model.Undelivered, error)) endpoint {
	return func(caller *broker.Client, r *http.Request) (any, error) {
		content, err := readBatchOrDiscard(caller, r, right)
		if err != nil {
			return nil, err
		}
		messages, err := decodeBatch(content)
		if err != nil {
			return nil, err
		}
		undelivered, err := store(caller.Target(pathOf(r)), r.Context(), messages)
		return Sent{len(messages), undelivered}, err
	}
}

// readBatchOrDiscard reads only for a caller with the right on the path.
func readBatchOrDiscard(caller *broker.Client, r *http.Request, right model.Rights) ([]byte, error) {
	if err := caller.Credentials.CheckWithBarrierIfRefused(r.Context(), pathOf(r), right); err != nil {
		return nil, err
	}
	content, err := readBatch(caller, r, right)
	if err != nil {
		// A client that is still writing would see a broken connection, and not the reason.
		_, _ = io.CopyN(io.Discard, r.Body, maxSendBytes)
	}
	return content, err
}

// readBatch holds a large request in memory only for an entity that takes large messages.
func readBatch(caller *broker.Client, r *http.Request, right model.Rights) ([]byte, error) {
	if 0 <= r.ContentLength && r.ContentLength <= maxBatchBytes {
		return readBody(r, maxBatchBytes)
	}
	largest, err := caller.Target(pathOf(r)).MaxMessageSize(r.Context(), right)
	if err != nil {
		return nil, err
	}
	content, err := readBody(r, min(maxBatchBytes+escapedBytes*int64(largest), maxSendBytes))
	if broker.HasCode(err, broker.MessageTooLarge) {
		err = model.Errorf(broker.MessageTooLarge, "%v A message for this entity can have %d bytes.", err, largest)
	}
	return content, err
}

func decodeBatch(content []byte) (messages []*message.Message, err error) {
	err = eachOfBatch(content, broker.MaxBatchMessages, nil, func(given *jsonl.Message) error {
		m, err := admitted(given)
		messages = append(messages, m)
		return err
	})
	return messages, err
}

// eachOfBatch visits up to most of an object's messages, and decodes its other members into the options of their names.
func eachOfBatch(content []byte, most int, options map[json.Token]any, visit func(*jsonl.Message) error) error {
	if !utf8.Valid(content) {
		return invalidJSON(errors.New("the text is not UTF-8"))
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	next := func() json.Token {
		token, _ := decoder.Token()
		return token
	}
	if next() != json.Delim('{') {
		return invalidJSON(errNotABatch)
	}
	seen := map[json.Token]bool{}
	for decoder.More() {
		name := next()
		switch {
		case seen[name]:
			return invalidJSON(errNotABatch)
		case options[name] != nil:
			if err := decoder.Decode(options[name]); err != nil {
				return invalidJSON(err)
			}
		case name != "messages" || next() != json.Delim('['):
			return invalidJSON(errNotABatch)
		default:
			if err := eachMessage(decoder, most, visit); err != nil {
				return err
			}
			next()
		}
		seen[name] = true
	}
	if !seen["messages"] || next() != json.Delim('}') || len(bytes.TrimSpace(content[decoder.InputOffset():])) > 0 {
		return invalidJSON(errNotABatch)
	}
	return nil
}

// eachMessage counts as it goes, since three bytes of JSON make a message that takes hundreds in memory.
func eachMessage(decoder *json.Decoder, most int, visit func(*jsonl.Message) error) error {
	for count, properties := 0, 0; decoder.More(); count++ {
		// Every property takes at least a byte of the batch.
		if count == most || properties > model.Premium.MaxBatchBytes() {
			return model.Errorf(broker.MessageTooLarge, "The batch exceeds the limit of %d messages, or that on its size.", most)
		}
		given := new(jsonl.Message)
		err := decoder.Decode(given)
		if err == nil {
			err = visit(given)
		}
		if err != nil {
			return invalid("Message %d is not valid: %.300s.", count+1, err.Error())
		}
		properties += len(given.Properties)
	}
	return nil
}

func admitted(given *jsonl.Message) (*message.Message, error) {
	m, err := given.Sendable()
	if err != nil {
		return nil, err
	}
	return m, servicebus.AdmitForeign(m)
}
