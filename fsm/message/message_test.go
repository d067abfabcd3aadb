package message

import (
	"bytes"
	"reflect"
	"testing"
)

func sample() *Message {
	m := &Message{Format: Sections, Body: []byte("body"), Properties: Properties{
		MessageID: UUIDValue([16]byte{1}), SessionID: StringValue(""), Subject: StringValue("subject"), DeadLetterSource: StringValue("orders"),
		TimeToLive: Minute, ScheduledAt: 1, Passthrough: []byte{1, 2},
	}}
	for kind := Null; kind <= Opaque; kind++ {
		value := Value{Kind: kind}
		if kind >= String {
			value.Text = "text"
		} else if kind != Null {
			value.Bits = 1<<64 - 1
		}
		m.Set(string(rune('a'+kind)), value)
	}
	return m
}

func TestAMessageComesBackAsStored(t *testing.T) {
	var decoded Message
	if err := Decode(Append(nil, sample()), &decoded); err != nil || !reflect.DeepEqual(&decoded, sample()) {
		t.Fatalf("decoded %+v: %v", decoded, err)
	}
}

func TestMergeAgreesWithSet(t *testing.T) {
	var all []Property
	for i, name := range []string{"a", "A", "kind", "", "σ", "\xff", "b", "\u212aIND", "ς", "İ", "i", "\xfe", "B", "a"} {
		all = append(all, Property{name, IntValue(Int64, int64(i))})
	}
	for cut := range len(all) + 1 {
		stored := &Properties{User: all[:cut]}
		merged, want := stored.Clone(), stored.Clone()
		merged.Merge(all[cut:])
		for _, change := range all[cut:] {
			want.Set(change.Name, change.Value)
		}
		if !reflect.DeepEqual(merged, want) {
			t.Errorf("got %v, want %v", merged.User, want.User)
		}
	}
}

func FuzzDecodeHeadAgreesWithDecode(f *testing.F) {
	for stored := Append(nil, sample()); len(stored) > 0; stored = stored[:len(stored)-1] {
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var m, again Message
		err := Decode(stored, &m)
		var head Head
		if (DecodeHead(stored, &head) == nil) != (err == nil) || head != m.Head() {
			t.Fatalf("DecodeHead disagrees with Decode, which gave %v", err)
		}
		if canonical := Append(nil, &m); err == nil && (Decode(canonical, &again) != nil || !bytes.Equal(Append(nil, &again), canonical)) {
			t.Fatal("the message does not survive a second round")
		}
	})
}
