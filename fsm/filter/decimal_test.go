package filter

import (
	"testing"

	"raftbus/fsm/message"
)

func TestMicrosoftsDecimalsCountFromVersion2(t *testing.T) {
	standard, _ := message.ParseDecimal("249.99")
	microsoft := standard.MicrosoftDecimal()
	earlier := Rule{Kind: Correlation, Correlation: CorrelationFilter{Properties: properties("price", microsoft)}}
	later := Rule{Kind: Correlation, Correlation: CorrelationFilter{Properties: properties("price", microsoft)}}
	later.StandardizeDecimals()
	for i, c := range []struct {
		rule    Rule
		price   message.Value
		matches [2]bool
	}{
		{Rule{Kind: SQL, Expression: "price > 100 AND price * 100 = 24999"}, microsoft, [2]bool{false, true}},
		{Rule{Kind: SQL, Expression: "price LIKE '249.99'"}, microsoft, [2]bool{false, true}},
		{earlier, microsoft, [2]bool{true, true}},
		{earlier, standard, [2]bool{false, true}},
		{later, microsoft, [2]bool{false, true}},
		{later, message.FloatValue(249.99), [2]bool{true, true}},
	} {
		for version, want := range c.matches {
			subject := &Subject{Version: uint32(version + 1), Properties: &message.Properties{User: properties("price", c.price)}}
			if got, err := compile(t, c.rule).Match(subject); got != want {
				t.Errorf("case %d at version %d: got %t, %v", i, subject.Version, got, err)
			}
		}
	}
}
