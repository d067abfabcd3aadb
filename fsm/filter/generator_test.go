package filter

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"raftbus/fsm/message"
)

// generator makes rules and messages from so few names and values that they often meet.
// It uses only the raw output of PCG, which no toolchain changes.
type generator struct{ source *rand.PCG }

func newGenerator(seed uint64) generator { return generator{rand.NewPCG(seed, 1)} }

func (g generator) below(n int) int { return int(g.source.Uint64() % uint64(n)) }

func pick[T any](g generator, choices ...T) T { return choices[g.below(len(choices))] }

func (g generator) name() string {
	return pick(g, "a", "A", "a", "b", "b", "c", "k", "\u212a", "σ", "ς", "RuleName")
}

func (g generator) runOf(most int, parts ...string) string {
	var run strings.Builder
	for range g.below(most + 1) {
		run.WriteString(pick(g, parts...))
	}
	return run.String()
}

func (g generator) decimal() message.Value {
	if g.below(3) == 0 {
		v, _ := parseDecimal(pick(g, "0", "1", "2", "1.5", "-0.1", "79228162514264337593543950335", "0.0000000000000000000000000007"))
		return v
	}
	size := pick(g, 4, 8, 16)
	layout := map[int]struct{ exponentBits, bias int }{4: {8, 101}, 8: {10, 398}, 16: {14, 6176}}[size]
	raw := binary.BigEndian.AppendUint64(nil, g.source.Uint64())
	raw = binary.BigEndian.AppendUint64(raw, g.source.Uint64())[:size]
	if g.below(4) > 0 {
		clear(raw[:g.below(size)])
		width := 31 - layout.exponentBits
		head := binary.BigEndian.Uint32(raw)&(1<<31|1<<width-1) | uint32(layout.bias+g.below(100)-66)<<width
		binary.BigEndian.PutUint32(raw, head)
	}
	return message.Value{Kind: message.Decimal, Text: string(raw)}
}

func (g generator) value() message.Value {
	small := int64(g.below(3))
	switch g.below(12) {
	case 0, 1, 2:
		return message.Value{Kind: pick(g, message.String, message.String, message.Symbol), Text: pick(g, "x", "y", "1", "")}
	case 3, 4:
		return message.IntValue(message.Int8+message.Kind(g.below(8)), small)
	case 5:
		return floatValue(pick(g, message.Float32, message.Float64), pick(g, 0, math.Copysign(0, -1), 1, 1.5, 1<<24, 1<<53, 1e300, math.NaN()))
	case 6:
		return pick(g, message.Value{}, message.BoolValue(small == 0), message.IntValue(message.Int64, 1<<53+small))
	case 7:
		return g.decimal()
	case 8:
		kind := pick(g, message.Timestamp, message.TimeSpan, message.DateTimeOffset, message.Char, message.Uint64)
		return message.IntValue(kind, int64(g.source.Uint64())>>g.below(64))
	case 9:
		return pick(g, message.UUIDValue([16]byte{byte(small)}), message.Value{Kind: pick(g, message.Binary, message.URI, message.Opaque), Text: "x"})
	default:
		return str(g.runOf(pick(g, 4, 60), "x", "y", "xyx", "é", "%", pick(g, "x", "x", "\n", "\xff", "\ufffd", "_")))
	}
}

func (g generator) properties(most int) (list []message.Property) {
	for range g.below(most + 1) {
		list = append(list, message.Property{Name: g.name(), Value: g.value()})
	}
	return list
}

func (g generator) field() message.Value {
	return pick(g, message.Value{}, message.Value{}, str("x"), str("1"), message.IntValue(message.Uint64, 1))
}

func (g generator) message() *message.Properties {
	return &message.Properties{Subject: g.field(), CorrelationID: g.field(), User: g.properties(12)}
}

func (g generator) target() string {
	return pick(g, g.name(), g.name(), g.name(), pick(g, "sys.Label", "sys.CorrelationId"))
}

func (g generator) constant() string {
	return pick(g, "'x'", "'x'", "'y'", "'1'", "0", "1", "1", "2", "1.0", "1.5", "16777217", "9007199254740993", "TRUE", "NULL", "@p")
}

func (g generator) sum(depth int) string {
	if depth == 0 {
		return pick(g, g.target(), g.target(), g.target(), g.constant(), pick(g, "newid()", "p("+g.name()+")", "p('A')", "sys.Size", "-"+g.name()))
	}
	return "(" + g.sum(g.below(depth)) + pick(g, "+", "+", "-", "*", "/", "%") + g.sum(g.below(depth)) + ")"
}

func (g generator) test(depth int) string {
	switch g.below(9 + 3*depth) {
	case 0, 1, 2:
		return pick(g, g.target()+" = "+g.constant(), g.constant()+" = "+g.target())
	case 3:
		return g.target() + pick(g, " > ", " <= ", " <> ") + g.constant()
	case 4:
		name := g.target()
		return pick(g, name+" IN ("+g.constant()+", "+g.constant()+")", "("+name+" = "+g.constant()+" OR "+name+" = "+g.constant()+")")
	case 5, 6:
		literal := "'" + pick(g, "", "%") + g.runOf(5, "x", "y", "xyx", "é", "%", "%", pick(g, "x", "_", "\n", "\ufffd")) + pick(g, "", "%") + "'"
		return g.sum(0) + " LIKE " + pick(g, literal, literal, literal+" ESCAPE 'y'", g.sum(0)+"+''")
	case 7:
		return g.sum(g.below(3)) + pick(g, " = ", " < ", " <> ") + g.sum(g.below(2))
	case 8:
		return pick(g, "EXISTS("+g.target()+")", g.target()+" IS NULL", "newid() LIKE '%1'")
	default:
		return pick(g, "", "", "", "NOT ") + "(" + g.test(depth-1) + pick(g, " AND ", " AND ", " AND ", " OR ") + g.test(depth-1) + ")"
	}
}

func (g generator) parameters(source string) []message.Property {
	if !strings.Contains(source, "@p") {
		return nil
	}
	return []message.Property{{Name: "@p", Value: g.value()}}
}

func (g generator) rule(number int) Rule {
	rule := Rule{Name: fmt.Sprintf("%s%03d", pick(g, "r", "R"), number), Kind: pick(g, SQL, SQL, SQL, SQL, SQL, Correlation, Correlation, pick(g, True, False))}
	switch rule.Kind {
	case SQL:
		rule.Expression = g.test(g.below(4))
		rule.Parameters = g.parameters(rule.Expression)
	case Correlation:
		rule.Correlation = CorrelationFilter{Subject: g.field(), CorrelationID: g.field(), Properties: g.properties(2)}
		if len(rule.Correlation.terms()) == 0 {
			rule.Correlation.Subject = str("x")
		}
	default:
	}
	for range g.below(6) {
		rule.Action += pick(g, "REMOVE "+g.name(), "SET "+g.target()+" = "+g.sum(g.below(3)), "SET "+g.name()+" = "+g.sum(0)) + ";"
	}
	rule.ActionParameters = g.parameters(rule.Action)
	return rule
}

// subjectOf counts the calls of newid() in drawn.
func subjectOf(p *message.Properties, version uint32) (s *Subject, drawn *int) {
	drawn = new(int)
	return &Subject{Properties: p, Version: version, Size: 1, NewID: func() [16]byte {
		*drawn++
		return [16]byte{14: byte(*drawn >> 8), 15: byte(*drawn)}
	}}, drawn
}
