package filter

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// This file has the syntax in which a JMS message selector (JMS 2.0, section 3.8) differs from Service Bus's SQL.

// selectorPrefix begins the expression of an SQL filter that is a JMS selector. The dialect is a part of the text
// because SDKs keep nothing else of a filter that they read and write back. No expression in Service Bus's SQL
// can begin so, and a broker that lacks the dialect therefore refuses the rule.
const selectorPrefix = "jms:"

// SelectorRule is the rule that takes what a JMS selector selects. An empty selector selects everything.
func SelectorRule(name, selector string) Rule {
	if text.TrimSpace(selector) == "" {
		return Rule{Name: name, Kind: True}
	}
	return Rule{Name: name, Kind: SQL, Expression: selectorPrefix + selector}
}

// IsSelector reports whether an SQL filter's expression is in JMS's dialect, which needs machine version 2.
func IsSelector(expression string) bool { return strings.HasPrefix(expression, selectorPrefix) }

// CompileSelector checks a JMS selector. Its Match fails only where it is too costly.
func CompileSelector(selector string) (*Compiled, error) { return Compile(SelectorRule("", selector)) }

// SameSelector reports whether two selectors differ at most in their spacing and in the case of their keywords.
func SameSelector(a, b string) bool {
	return a == b || slices.EqualFunc(tokenize(a, scanSelector), tokenize(b, scanSelector), func(x, y token) bool {
		return x.kind == y.kind && x.text == y.text && x.kind != faultToken
	})
}

// Selector is the JMS selector that is the rule's filter, if it is one.
func (r Rule) Selector() (selector string, is bool) {
	return strings.CutPrefix(r.Expression, selectorPrefix)
}

// CorrelationID is the one JMSCorrelationID that a selector can select, if it demands one. Compare it with CorrelationIDOf.
func (c *Compiled) CorrelationID() (id string, demanded bool) {
	for _, t := range conjuncts(c.condition) {
		p, values, ok := probeOf(t)
		if ok && p.keyed && len(values) == 1 && p.class == stringClass && p.target.system == selectorHeaders["JMSCorrelationID"] {
			return values[0].Text, true
		}
	}
	return "", false
}

var selectorKeywords = []string{"AND", "OR", "NOT", "IS", "NULL", "IN", "LIKE", "ESCAPE", "BETWEEN", "TRUE", "FALSE"}

func isJavaLetter(r rune) bool { return r == '_' || r == '$' || text.IsLetter(r) }

func scanSelector(rest string) (kind tokenKind, content string, width int) {
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case isJavaLetter(first):
		after := strings.TrimLeftFunc(rest, func(r rune) bool { return isJavaLetter(r) || text.IsDigit(r) })
		return wordToken(rest[:len(rest)-len(after)], selectorKeywords)
	case digitsWidth(strings.TrimPrefix(rest, ".")) > 0:
		width = javaNumberWidth(rest)
		return numberToken, rest[:width], width
	case first == '[' || first == '@':
		return unrecognized(rest)
	default:
		return scan(rest)
	}
}

// javaNumberWidth takes all that could belong to the literal, so that a malformed one is refused as a whole.
func javaNumberWidth(rest string) int {
	exponents := "eE"
	if isHexadecimal(rest) {
		exponents = "pP"
	}
	for i, r := range rest {
		signsExponent := (r == '+' || r == '-') && strings.Contains(exponents, rest[i-1:i])
		if !signsExponent && r != '.' && !isJavaLetter(r) && !text.IsDigit(r) {
			return i
		}
	}
	return len(rest)
}

func isHexadecimal(literal string) bool {
	return strings.HasPrefix(literal, "0x") || strings.HasPrefix(literal, "0X")
}

// javaNumber reads a literal of Java. Every whole number is a long.
func (p *parser) javaNumber(t token) expression {
	literal, marksFraction := t.text, ".eEfFdD"
	if isHexadecimal(literal) {
		marksFraction = "pP"
	}
	if strings.ContainsAny(literal, marksFraction) {
		kind, bits := message.Float64, 64
		if strings.HasSuffix(literal, "f") || strings.HasSuffix(literal, "F") {
			kind, bits = message.Float32, 32
		}
		number, err := strconv.ParseFloat(cutSuffixLetter(literal, "fFdD"), bits)
		if err != nil {
			p.fail(t, "This is not a number in the range of a Java float or double.")
		}
		return constant(floatValue(kind, number))
	}
	whole, err := strconv.ParseUint(cutSuffixLetter(literal, "lL"), 0, 64)
	// In another base than ten, a literal gives the bits of a long. The lowest long has no positive twin.
	inRange := literal[0] == '0' || whole <= math.MaxInt64 || whole == 1<<63 && strings.HasSuffix(text.TrimSpace(p.source[:t.start]), "-")
	if err != nil || !inRange {
		p.fail(t, "This is not a number in the range of a Java long.")
	}
	return constant(message.IntValue(message.Int64, int64(whole)))
}

func cutSuffixLetter(literal, letters string) string {
	if last := len(literal) - 1; strings.Contains(letters, literal[last:]) {
		return literal[:last]
	}
	return literal
}

// selectorAtom reads the atoms that differ, and gives nil for the others.
func (p *parser) selectorAtom() expression {
	switch t := p.peek(); {
	case t.kind == numberToken:
		return p.javaNumber(p.next())
	case t.kind == nameToken || t.kind == quotedNameToken:
		if slices.Contains(unselectableHeaders, t.text) {
			p.fail(t, "A selector cannot refer to this header.")
		}
		return selectorProperty(p.next().text)
	case t.is("NULL"):
		p.fail(t, "A selector cannot compare with NULL. Use IS NULL or IS NOT NULL.")
		return constant{}
	default:
		return nil
	}
}

// booleanTest lets a property, TRUE or FALSE stand alone as a condition. It gives nil for any other value.
func booleanTest(value expression) test {
	fixed, _ := value.(constant)
	if _, isProperty := value.(property); !isProperty && fixed.Kind != message.Bool {
		return nil
	}
	return comparison{operator: equals, left: value, right: constant(message.BoolValue(true))}
}

// between is not the negation of its opposite: both are false for a value that is no number.
func (p *parser) between(at token, subject expression, negated bool) test {
	low := p.value()
	p.expect("AND")
	high := p.value()
	p.requireNumbers(at, subject, low, high)
	if negated {
		return junction{decisive: yes, tests: []test{comparison{comparators["<"], subject, low}, comparison{comparators[">"], subject, high}}}
	}
	return junction{decisive: no, tests: []test{comparison{comparators[">="], subject, low}, comparison{comparators["<="], subject, high}}}
}

// requireNumbers refuses a selector that could never hold, since it orders or calculates with a string or a boolean.
func (p *parser) requireNumbers(operator token, operands ...expression) {
	for _, operand := range operands {
		if fixed, isConstant := operand.(constant); p.jms && isConstant && !isNumber(fixed.Kind) {
			p.fail(operator, "In a selector this operator takes only numbers.")
		}
	}
}

func (p *parser) checkSelectorLike(pattern token, l *like, hasEscape bool) {
	switch escape, _ := l.escape.(constant); {
	case !l.constant:
		p.fail(pattern, "The pattern and the escape character of LIKE must be string literals.")
	case hasEscape && utf8.RuneCountInString(escape.Text) != 1:
		p.fail(pattern, "ESCAPE takes exactly one character.")
	}
}
