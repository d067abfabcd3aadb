package jsonl

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"raftbus/fsm/message"
)

func TestAnEditKeepsTheBytesOfAllThatItLeavesAlone(t *testing.T) {
	original := message.Properties{
		MessageID: message.UUIDValue([16]byte{1}), Subject: message.StringValue("old"), TimeToLive: 1_500, ScheduledAt: math.MaxInt64, Passthrough: []byte{1},
		User: []message.Property{
			{Name: "edited", Value: message.IntValue(message.Int16, 7)},
			{Name: "not \xff UTF-8", Value: message.StringValue("\xfe")},
			{Name: "nan", Value: message.Value{Kind: message.Float64, Bits: 0xfff8_0000_0000_0042}},
			{Name: "nan", Value: message.Value{Kind: message.Float32, Bits: 0xffc0_0042}},
		},
	}
	for kind := message.Null; kind <= message.Opaque; kind++ {
		value := message.Value{Kind: kind}
		if kind >= message.String {
			value.Text = "0123456789abcdef"
		} else if kind != message.Null {
			value.Bits = 1
		}
		original.User = append(original.User, message.Property{Name: typeNames[kind], Value: value})
	}
	var line strings.Builder
	if err := Write(&line, new(Of(&message.Message{Properties: original}))); err != nil {
		t.Fatal(err)
	}
	want := original.Clone()
	want.Subject, want.User[0].Value = message.StringValue("new"), message.IntValue(message.Int16, 8)
	want.Remove("boolean")
	want.Set("added", message.IntValue(message.Int64, 1))

	text := strings.NewReplacer(`"old"`, `"new"`, `"value":"7"`, `"value":"8"`, `"boolean":true`, `"added":1`).Replace(line.String())
	var m Message
	if err := Unmarshal([]byte(text), &m); err != nil {
		t.Fatal(err)
	}
	// A tool may put the members in another order.
	m.Properties = slices.Concat(m.Properties[4:], m.Properties[:4])
	wanted, err := m.Sendable()
	if err != nil {
		t.Fatal(err)
	}
	edited, changes := m.Edit(&original, &wanted.Properties)
	if !bytes.Equal(message.AppendProperties(nil, edited), message.AppendProperties(nil, want)) {
		t.Errorf("got %+v\nwant %+v", edited, want)
	}
	if got := strings.Join(changes, " "); got != "subject properties.edited properties.boolean properties.added" {
		t.Errorf("the changes are %s", got)
	}
}
