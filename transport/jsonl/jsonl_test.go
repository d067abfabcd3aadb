package jsonl

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"raftbus/fsm/message"
)

func readAll(text string) (stored [][]byte, err error) {
	err = Read(strings.NewReader(text), func(_ int, m *Message) error {
		sent, err := m.Sendable()
		if err == nil {
			stored = append(stored, message.Append(nil, sent))
		}
		return err
	})
	return stored, err
}

func drawValue(t *rapid.T) message.Value {
	v := message.Value{Kind: message.Kind(rapid.IntRange(0, int(message.Opaque)).Draw(t, "kind"))}
	bits := rapid.Int64().Draw(t, "bits")
	switch v.Kind {
	case message.Null:
	case message.Bool:
		v.Bits = uint64(bits & 1)
	case message.Int8, message.Int16, message.Int32, message.Int64:
		unused := 64 - 8<<(v.Kind-message.Int8)
		v.Bits = uint64(bits << unused >> unused)
	case message.Uint8, message.Uint16, message.Uint32, message.Uint64:
		v.Bits = uint64(bits) & (math.MaxUint64 >> (64 - 8<<(v.Kind-message.Uint8)))
	case message.Float32:
		v.Bits = uint64(math.Float32bits(rapid.Float32().Draw(t, "float")))
	case message.Float64:
		v.Bits = math.Float64bits(rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{math.Inf(-1), math.NaN(), 2, 1e-7})).Draw(t, "float"))
	case message.Char:
		v.Bits = uint64(uint32(bits))
	case message.Timestamp, message.TimeSpan, message.DateTimeOffset:
		v.Bits = uint64(bits)
	case message.UUID, message.Decimal:
		v.Text = string(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "bytes"))
	default:
		v.Text = drawText(t)
	}
	return v
}

func drawText(t *rapid.T) string {
	return rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(raw []byte) string { return string(raw) })).Draw(t, "text")
}

func TestAMessageSurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := message.Message{Body: []byte(drawText(t)), Properties: message.Properties{
			MessageID: message.UUIDValue([16]byte{1, 2}), SessionID: message.StringValue(""), Subject: message.StringValue(drawText(t)),
			TimeToLive: message.Duration(rapid.Int64Range(0, 1e12).Draw(t, "ttl")), ScheduledAt: message.Time(rapid.Int64Range(0, 1e13).Draw(t, "at")),
		}}
		for range 20 {
			sent.User = append(sent.User, message.Property{Name: rapid.String().Draw(t, "name"), Value: drawValue(t)})
		}
		var line bytes.Buffer
		if err := Write(&line, new(Of(&sent))); err != nil {
			t.Fatal(err)
		}
		if stored, err := readAll(line.String()); err != nil || !bytes.Equal(stored[0], message.Append(nil, &sent)) {
			t.Fatalf("changed (%v): %s", err, &line)
		}
	})
}

func TestAFileAsEditorsSaveIt(t *testing.T) {
	clean := "{\"body\":\"größe\"}\n{\"body\":{\"id\":7}}\n"
	want, err := readAll(clean)
	if err != nil || len(want) != 2 || !bytes.HasSuffix(want[1], []byte(`{"id":7}`)) {
		t.Fatalf("read %q, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n\r\n"), strings.TrimSpace(clean), utf16} {
		if got, err := readAll(text); err != nil || !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	for line, want := range map[string]string{
		`hello`: "one JSON object", `{"orderId":7}`: "orderId", `{} {}`: "more after", "{\"body\":\"gr\xf6\xdfe\"}": "not UTF-8",
		`{"body":"a","bodyBase64":"YQ=="}`: "only one", `{"body":"a","bodyCut":true}`: "cut short", `{"sessionId":7}`: "sessionId must be a string",
		`{"timeToLive":"soon"}`: "timeToLive", `{"properties":{"a":{"type":"int8","value":300}}}`: "not a valid int8",
		`{"properties":{"a":[1]}}`: "array", `{"properties":{"a":{"type":"long"}}}`: "is not one of",
		`{"bodyBase64":"!"}`: "bodyBase64: ", `{"subject":[]}`: "subject: ", `{"timeToLive":30}`: "timeToLive cannot be this number",
		`{"properties":{"a":{"type":"decimal","value":"8","base64":"MoAABw=="}}}`: "only one of the two",
	} {
		if _, err := readAll("{}\n" + line); err == nil || !strings.Contains(err.Error(), "line 2") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want line 2 and %q", line, err, want)
		}
	}
}

func TestArraysAndIndentedObjects(t *testing.T) {
	for text, want := range map[string]string{
		"[{\"body\":\"a\"}\n,{\"body\":\"b\"}\n]\n":                 "1a 2b ",
		"\ufeff[\r\n {\r\n \"body\": \"a\"},\r\n {\"body\":\"b\"}]": "2a 4b ",
		`[{"body":"a"},{"body":"b"}]`:                               "1a 1b ",
		"{\n\"body\":\"a\"\n}\n\n[]\n[{\"body\":\"b\"}]":            "1a 6b ",
		"[{\"body\":\"a\"},\n":                                      "1a line 2: the input ends",
		"[{\"body\":\"a\"}\n":                                       "1a line 2: the input ends",
		"[{\"body\":\"a\"},\n[]]":                                   "1a line 2: each message must be one JSON object",
		"[{\"body\":\"a\"},\n]":                                     "1a line 2: ",
		"{\"body\":\"a\"}\n]":                                       "1a line 2: ",
	} {
		var got string
		err := Read(strings.NewReader(text), func(line int, m *Message) error {
			got += fmt.Sprint(line) + string(m.Body) + " "
			return nil
		})
		if err != nil {
			got += err.Error()
		}
		if !strings.HasPrefix(got, want) || (err != nil) != strings.Contains(want, "line") {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestTimesAsPeopleWriteThem(t *testing.T) {
	read := func(written string) ([][]byte, error) {
		return readAll(fmt.Sprintf(`{"scheduledEnqueueTime":%q,"expiresAt":"never","properties":{"p":{"type":"timestamp","value":%[1]q}}}`, written))
	}
	want, _ := read("2031-03-04T05:06:00Z")
	for _, written := range []string{
		"2031-03-04 05:06:00+00:00", "2031-03-04t05:06:00z", "2031-03-04 5:06 UTC", "2031-03-04T06:06:00.0000000+01:00", "2031-03-04T00:36:00,000-0430",
		"2031-03-04 07:06:00+02", "2031-03-04 06:06:00 +0100 CET", " Tue, 04 Mar 2031 05:06:00 GMT ",
	} {
		if got, err := read(written); err != nil || !bytes.Equal(got[0], want[0]) {
			t.Errorf("%q gave %q, %v", written, got, err)
		}
	}
	for _, doubtful := range []string{`"2031-03-04 05:06:07"`, `"2031-03-04"`, `"03/04/2031 05:06 UTC"`, `"2031-02-30T05:06Z"`, `"2031-03-04 05:06 EST"`, `1930367167`} {
		_, err := readAll(`{"scheduledEnqueueTime":` + doubtful + `}`)
		if err == nil || !strings.Contains(err.Error(), "line 1: scheduledEnqueueTime: ") || !strings.Contains(err.Error(), "with a zone") {
			t.Errorf("%s: got %v", doubtful, err)
		}
	}
}
