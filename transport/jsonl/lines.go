package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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

// Read calls visit with each message and its line number. It passes over blank lines, and stops at the first fault.
func Read(r io.Reader, visit func(line int, m *Message) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, MaxLineBytes)
	for number := 1; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		m, err := new(Message), errors.New("each line must be one JSON object")
		if line[0] == '{' {
			err = Unmarshal(line, m)
		}
		if err == nil {
			_, err = m.Sendable()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if err := visit(number, m); err != nil {
			return err
		}
	}
	return lines.Err()
}
