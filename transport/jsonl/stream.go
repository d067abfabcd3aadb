package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"

	"raftbus/fsm/message"
)

// BodyReader is a body that is too large to have in memory.
type BodyReader interface {
	io.Reader
	// Len is the number of bytes left, and Rewind starts again from the first.
	Len() int
	Rewind()
}

// WriteWithBody writes m, which has no body yet, as a JSON object with up to most bytes of this one.
// The object reads like one of OfStored and CutBody, except that only those bytes decide whether the body is text.
func (m *Message) WriteWithBody(w io.Writer, format message.BodyFormat, body BodyReader, most int) error {
	m.BodySize, m.BodyCut = body.Len(), body.Len() > most
	fields, err := json.Marshal(m)
	if err != nil || most == 0 {
		return write(w, fields, err)
	}
	field := "bodyAmqp"
	if format != message.Sections {
		field = "body"
		if err := eachText(body, most, func(text []byte) error {
			if !utf8.Valid(text) {
				field = "bodyBase64"
			}
			return nil
		}); err != nil {
			return err
		}
		body.Rewind()
	}
	// BodySize is among the fields, so a comma is always due.
	if err := write(w, append(bytes.TrimSuffix(fields, []byte("}")), `,"`+field+`":"`...), nil); err != nil {
		return err
	}
	if field == "body" {
		err = eachText(body, most, func(text []byte) error {
			quoted, err := json.Marshal(string(text))
			if err != nil {
				return err
			}
			return write(w, quoted[1:len(quoted)-1], nil)
		})
	} else {
		err = writeBase64(w, io.LimitReader(body, int64(most)))
	}
	return write(w, []byte(`"}`), err)
}

// write passes on an earlier error instead, if there is one.
func write(w io.Writer, data []byte, earlier error) error {
	if earlier != nil {
		return earlier
	}
	_, err := w.Write(data)
	return err
}

func writeBase64(w io.Writer, body io.Reader) error {
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	if _, err := io.Copy(encoder, body); err != nil {
		return err
	}
	return encoder.Close()
}

// eachText visits up to most bytes, in pieces that split no character. It leaves out one that most cuts through.
func eachText(body BodyReader, most int, visit func([]byte) error) error {
	buffer, carried := make([]byte, 16<<10), 0
	for most = min(most, body.Len()); most > 0; {
		read, err := io.ReadFull(body, buffer[carried:min(len(buffer), carried+most)])
		if err != nil {
			return err
		}
		most -= read
		piece := buffer[:carried+read]
		end := len(piece)
		if body.Len() > 0 {
			end = wholeCharacters(piece)
		}
		if err := visit(piece[:end]); err != nil {
			return err
		}
		carried = copy(buffer, piece[end:])
	}
	return nil
}

// wholeCharacters is the length of text without the start of a character at its end.
func wholeCharacters(text []byte) int {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return at
		}
	}
	return len(text)
}
