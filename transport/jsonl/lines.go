package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLineBytes holds the largest message, even if every byte of its body is escaped.
const MaxLineBytes = 640 << 20

// Unmarshal is json.Unmarshal that refuses unknown fields, and text that it could only guess at.
func Unmarshal(data []byte, into any) error {
	if !utf8.Valid(data) {
		return errors.New("the text is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("there is more after the first JSON value")
	}
	return nil
}

// Write writes a message as one line.
func Write(w io.Writer, m *Message) error {
	line, err := marshal(m)
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

// Read calls visit with each message and the line on which it starts, and stops at the first fault.
// Besides JSON Lines it takes objects that span lines, and arrays of them.
func Read(r io.Reader, visit func(line int, m *Message) error) error {
	input := &lineCounter{source: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), line: 1}
	decoder := json.NewDecoder(input)
	for inArray, previous := false, 0; ; {
		more := decoder.More()
		line, first := input.next(decoder.InputOffset())
		var m *Message
		var err error
		switch {
		case more && !inArray && line == previous:
			err = errors.New("there is more after the first JSON value")
		case more && (inArray || first != '['):
			m, err = readMessage(decoder)
			previous = line
		default:
			// This is a bracket or the end of the input.
			if _, err = decoder.Token(); err == io.EOF && !inArray { //nolint:errorlint // Token returns it bare.
				return nil
			}
			inArray = !inArray
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the input ends before a bracket or quote is closed")
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if m != nil {
			if err := visit(line, m); err != nil {
				return err
			}
		}
	}
}

func readMessage(decoder *json.Decoder) (*Message, error) {
	var object json.RawMessage
	err := decoder.Decode(&object)
	if syntax, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		return nil, fmt.Errorf("each message must be one JSON object: %w", syntax)
	}
	if err != nil {
		return nil, err
	}
	if object[0] != '{' {
		return nil, errors.New("each message must be one JSON object")
	}
	m, err := decodeWritten(object)
	if err != nil {
		return nil, nameField(object, err)
	}
	_, err = m.Sendable()
	return m, err
}

// decodeWritten takes times as people and their tools write them.
func decodeWritten(object []byte) (*Message, error) {
	var written struct {
		Message
		ScheduledEnqueueTime text `json:"scheduledEnqueueTime"`
		// Sending ignores these, so any form will do.
		EnqueuedTime text `json:"enqueuedTime"`
		ExpiresAt    text `json:"expiresAt"`
		LockedUntil  text `json:"lockedUntil"`
	}
	err := Unmarshal(object, &written)
	m := &written.Message
	m.EnqueuedTime, _ = parseTime(string(written.EnqueuedTime))
	m.ExpiresAt, _ = parseTime(string(written.ExpiresAt))
	if err == nil && written.ScheduledEnqueueTime != "" {
		m.ScheduledEnqueueTime, err = parseTime(string(written.ScheduledEnqueueTime))
	}
	return m, err
}

// nameField finds the member that an object was refused for, since encoding/json names it only for some faults.
func nameField(object []byte, refusal error) error {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // It is known to be an object.
	for _, name := range slices.Sorted(maps.Keys(members)) {
		alone, _ := json.Marshal(map[string]json.RawMessage{name: members[name]})
		_, err := decodeWritten(alone)
		if wrongType, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			return fmt.Errorf("%.100s cannot be this %s", name, wrongType.Value)
		}
		if err != nil {
			return fmt.Errorf("%.100s: %w", name, err)
		}
	}
	return refusal
}

// lineCounter keeps what a json.Decoder has read ahead, to tell which line the decoder has come to.
type lineCounter struct {
	source io.Reader
	// ahead starts at this offset of the input, which is on this line.
	ahead  bytes.Buffer
	offset int64
	line   int
}

func (c *lineCounter) Read(buffer []byte) (int, error) {
	if c.ahead.Len() > MaxLineBytes {
		return 0, errors.New("this is larger than any message")
	}
	read, err := c.source.Read(buffer)
	c.ahead.Write(buffer[:read])
	return read, err
}

// next gives the line and the first byte of what follows offset, past any white space and comma.
func (c *lineCounter) next(offset int64) (line int, first byte) {
	c.line += bytes.Count(c.ahead.Next(int(offset-c.offset)), []byte("\n"))
	c.offset = offset
	rest := bytes.TrimLeft(c.ahead.Bytes(), ", \t\r\n")
	if len(rest) > 0 {
		first = rest[0]
	}
	return c.line + bytes.Count(c.ahead.Bytes()[:c.ahead.Len()-len(rest)], []byte("\n")), first
}
