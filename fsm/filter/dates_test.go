package filter

import (
	"reflect"
	"testing"

	"raftbus/fsm/codec"
	"raftbus/fsm/message"
)

func TestAWrittenDateIsStoredAndNeverEvaluated(t *testing.T) {
	date := message.Value{Kind: message.Timestamp, Bits: 1000, Text: "1970-01-01T00:00:01.0000001"}
	rule := Rule{Kind: SQL, Expression: "at = @at", Parameters: properties("@at", date), Action: "SET copy = @at", ActionParameters: properties("@at", date)}
	encoder := codec.Encoder(nil)
	encoder.SetVersion(WrittenDatesVersion)
	CodeRule(encoder, &rule)
	var stored Rule
	decoder := codec.Decoder(encoder.Buffer())
	decoder.SetVersion(WrittenDatesVersion)
	CodeRule(decoder, &stored)
	if err := decoder.Finish(); err != nil || encoder.Needed() != WrittenDatesVersion || !reflect.DeepEqual(stored.ActionParameters, rule.ActionParameters) {
		t.Fatalf("stored %+v, which needs version %d: %v", stored, encoder.Needed(), err)
	}

	compiled, subject := compile(t, stored), &Subject{Properties: &message.Properties{User: properties("at", timestamp(1000))}}
	if matches, err := compiled.Match(subject); !matches || compiled.Act(subject) != nil {
		t.Fatalf("matches: %t, %v", matches, err)
	}
	if copied, _ := subject.Properties.Get("copy"); copied != timestamp(1000) {
		t.Errorf("the action set %+v", copied)
	}
}
