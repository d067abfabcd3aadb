package filter

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// parser reads tests and values with one set of functions, since "(" may open
// either, and checks afterwards that it got the right sort. That needs no
// backtracking. MaxExpressionLength bounds the depth of its recursion.
type parser struct {
	// jms is set for a selector. See selector.go.
	jms        bool
	source     string
	tokens     []token
	parameters []message.Property
	// places finds the first parameter of each folded name.
	places map[string]int
	used   []bool
	// treeBytes estimates the memory of what has been parsed, and patternBytes is the source of the patterns compiled so far.
	treeBytes, patternBytes int
	// err is the first fault. After it the parser sees only the end of the text.
	err error
}

const (
	// tokenBytes is the memory that a token takes on average, once it is parsed.
	tokenBytes = 44
	// maxPatternBytes bounds the patterns that an expression keeps compiled, since it may use one long parameter many times.
	maxPatternBytes = 4 * MaxExpressionLength
)

// phrase is a test or a value, with the token that began it.
type phrase struct {
	test  test
	value expression
	first token
}

func newParser(source string, parameters []message.Property, jms bool) (*parser, error) {
	if length := utf8.RuneCountInString(source); length > MaxExpressionLength {
		return nil, fmt.Errorf("the SQL expression has %d characters, and the limit is %d", length, MaxExpressionLength)
	}
	places := make(map[string]int, len(parameters))
	for i, parameter := range slices.Backward(parameters) {
		places[text.Fold(parameter.Name)] = i
	}
	scanner := scan
	if jms {
		scanner = scanSelector
	}
	return &parser{jms: jms, source: source, tokens: tokenize(source, scanner), parameters: parameters, places: places, used: make([]bool, len(parameters))}, nil
}

func (c *Compiled) parseFilter() error {
	c.jms = IsSelector(c.Rule.Expression)
	p, err := newParser(strings.TrimPrefix(c.Rule.Expression, selectorPrefix), c.Rule.Parameters, c.jms)
	if err != nil {
		return err
	}
	c.condition = p.asTest(p.or())
	c.treeBytes += p.treeBytes
	return p.finish()
}

func (c *Compiled) parseAction() error {
	p, err := newParser(c.Rule.Action, c.Rule.ActionParameters, false)
	if err != nil {
		return err
	}
	for p.peek().kind != endToken {
		if len(c.statements) == MaxStatements {
			p.fail(p.peek(), fmt.Sprintf("An action can have at most %d statements.", MaxStatements))
		}
		c.statements = append(c.statements, p.statement())
		p.accept(";")
	}
	c.treeBytes += p.treeBytes
	return p.finish()
}

func (p *parser) finish() error {
	if p.peek().kind != endToken {
		p.fail(p.peek(), "Expected the end of the expression.")
	}
	if i := slices.Index(p.used, false); i >= 0 && p.err == nil {
		return fmt.Errorf("the parameter %s is given twice, or the SQL expression does not use it", text.Quote(p.parameters[i].Name))
	}
	return p.err
}

func (p *parser) fail(at token, details string) {
	if p.err != nil {
		return
	}
	before, text := p.source[:at.start], p.source[at.start:at.end]
	switch at.kind {
	case endToken:
		text = "<EOF>"
	case faultToken:
		details = at.text
	default:
	}
	p.err = &SyntaxError{
		Line:    1 + strings.Count(before, "\n"),
		Column:  utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]),
		Token:   text,
		Details: details,
	}
	p.tokens = []token{{kind: endToken}}
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	current := p.tokens[0]
	p.treeBytes += tokenBytes + len(current.text)
	if len(p.tokens) > 1 {
		p.tokens = p.tokens[1:]
	}
	return current
}

func (t token) is(texts ...string) bool {
	return t.kind == fixedToken && slices.Contains(texts, t.text)
}

func (p *parser) followedBy(text string) bool { return len(p.tokens) > 1 && p.tokens[1].is(text) }

func (p *parser) accept(text string) bool {
	found := p.peek().is(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail(p.peek(), fmt.Sprintf("Expected '%s'.", text))
	}
}

// asTest must be called while the token after the phrase is still current, since that is where an operator is missing.
func (p *parser) asTest(f phrase) test {
	if f.test == nil && p.jms {
		f.test = booleanTest(f.value)
	}
	if f.test == nil {
		p.fail(p.peek(), "Expected a comparison, IN, LIKE or IS NULL: a value alone is not a condition.")
	}
	return f.test
}

func (p *parser) asValue(f phrase) expression {
	if f.value == nil {
		p.fail(f.first, "Expected a value, but this is a condition.")
	}
	return f.value
}

func (p *parser) or() phrase  { return p.junction("OR", yes, p.and) }
func (p *parser) and() phrase { return p.junction("AND", no, p.not) }

func (p *parser) junction(keyword string, decisive truth, operand func() phrase) phrase {
	left := operand()
	if !p.peek().is(keyword) {
		return left
	}
	joined := junction{decisive: decisive, tests: []test{p.asTest(left)}}
	for p.accept(keyword) {
		joined.tests = append(joined.tests, p.asTest(operand()))
	}
	return phrase{test: joined, first: left.first}
}

func (p *parser) not() phrase {
	first := p.peek()
	switch {
	case p.accept("NOT"):
		return phrase{test: negation{p.asTest(p.not())}, first: first}
	case p.accept("EXISTS"):
		p.expect("(")
		target := p.property(false)
		p.expect(")")
		return phrase{test: exists{target}, first: first}
	}
	left := p.sum()
	if !p.peek().is("=", "<>", "!=", "<", "<=", ">", ">=", "IS", "NOT", "IN", "LIKE", "BETWEEN") {
		return left
	}
	return phrase{test: p.predicate(left), first: first}
}

func (p *parser) predicate(left phrase) test {
	subject := p.asValue(left)
	var result test
	negated := p.accept("NOT")
	switch operator := p.next(); {
	case operator.is("IN"):
		result = p.in(subject)
	case operator.is("LIKE"):
		result = p.like(subject)
	case operator.is("BETWEEN"):
		return p.between(operator, subject, negated)
	case negated:
		p.fail(operator, "Expected IN or LIKE after NOT.")
	case operator.is("IS"):
		target, isProperty := subject.(property)
		if !isProperty {
			p.fail(operator, "IS NULL applies only to a property.")
		}
		negated = p.accept("NOT")
		p.expect("NULL")
		result = isNull{target}
	default:
		compared := comparison{operator: comparators[operator.text], left: subject, right: p.value()}
		if compared.operator.ordering {
			p.requireNumbers(operator, compared.left, compared.right)
		}
		result = compared
	}
	if negated {
		return negation{result}
	}
	return result
}

func (p *parser) in(subject expression) test {
	p.expect("(")
	list := membership{subject: subject, items: []expression{p.value()}}
	for p.accept(",") {
		list.items = append(list.items, p.value())
	}
	p.expect(")")
	return list
}

func (p *parser) like(subject expression) test {
	first := p.peek()
	result := &like{subject: subject, pattern: p.value(), escape: constant(message.StringValue(""))}
	hasEscape := p.accept("ESCAPE")
	if hasEscape {
		result.escape = p.value()
	}
	pattern, patternFixed := result.pattern.(constant)
	escape, escapeFixed := result.escape.(constant)
	if patternFixed && first.kind != parameterToken && isNumber(pattern.Kind) {
		p.fail(first, "The pattern of LIKE must be a string.")
	}
	result.constant = patternFixed && escapeFixed && pattern.Kind == message.String && escape.Kind == message.String
	if p.jms {
		p.checkSelectorLike(first, result, hasEscape)
	}
	if result.constant && p.patternBytes+len(pattern.Text) <= maxPatternBytes {
		result.compiled = compilePattern(pattern.Text, escape.Text)
		result.compiled.spansLines = p.jms
		p.patternBytes += len(pattern.Text)
		p.treeBytes += result.compiled.memoryBytes()
	}
	return result
}

func (p *parser) value() expression { return p.asValue(p.sum()) }
func (p *parser) sum() phrase       { return p.chain(p.term, "+", "-") }
func (p *parser) term() phrase      { return p.chain(p.unary, "*", "/", "%") }

func (p *parser) chain(operand func() phrase, operators ...string) phrase {
	left := operand()
	for p.peek().is(operators...) {
		operator := p.next()
		step := arithmetic{operator: operator.text[0], left: p.asValue(left), right: p.asValue(operand())}
		p.requireNumbers(operator, step.left, step.right)
		left = phrase{value: step, first: left.first}
	}
	return left
}

func (p *parser) unary() phrase {
	first := p.peek()
	switch {
	case p.accept("+"), p.accept("-"):
		return phrase{value: signed{operator: first.text[0], operand: p.asValue(p.unary())}, first: first}
	case p.accept("("):
		inner := p.or()
		p.expect(")")
		inner.first = first
		return inner
	default:
		return phrase{value: p.atom(), first: first}
	}
}

func (p *parser) atom() expression {
	if p.jms {
		if found := p.selectorAtom(); found != nil {
			return found
		}
	}
	switch kind := p.peek().kind; {
	case kind == nameToken && p.followedBy("("):
		return p.call()
	case kind == nameToken || kind == quotedNameToken:
		return p.property(false)
	}
	switch t := p.next(); {
	case t.kind == stringToken:
		return constant(message.StringValue(t.text))
	case t.kind == numberToken:
		return p.number(t)
	case t.kind == parameterToken:
		return p.parameter(t)
	case t.is("TRUE", "FALSE"):
		return constant(message.BoolValue(t.text == "TRUE"))
	case !t.is("NULL"):
		p.fail(t, "Expected a constant, a property, a parameter or a function.")
	}
	return constant{}
}

func (p *parser) number(t token) expression {
	if digitsWidth(t.text) == len(t.text) {
		whole, err := strconv.ParseInt(t.text, 10, 64)
		if err != nil {
			p.fail(t, "Value was either too large or too small for an Int64.")
		}
		return constant(message.IntValue(message.Int64, whole))
	}
	number, err := strconv.ParseFloat(t.text, 64)
	if err != nil {
		p.fail(t, "Value was either too large or too small for a Double.")
	}
	return constant(message.FloatValue(number))
}

func (p *parser) parameter(t token) expression {
	i, given := p.places[text.Fold(t.text)]
	if !given {
		p.fail(t, "No value was given for this parameter.")
		return constant{}
	}
	p.used[i] = true
	return constant(plain(p.parameters[i].Value))
}

func (p *parser) call() expression {
	name := p.next()
	p.expect("(")
	var result expression = newID{}
	switch text.Fold(name.text) {
	case "newid":
	case "property", "p":
		result = lookup{p.value()}
	default:
		p.fail(name, "Unknown function. There are only newid(), property(name) and p(name).")
	}
	p.expect(")")
	return result
}

// property accepts a system property that does not exist only if anySystem is set.
func (p *parser) property(anySystem bool) property {
	system := false
	if p.peek().kind == nameToken && p.followedBy(".") {
		scope := p.next()
		p.next()
		if system = text.Fold(scope.text) == "sys"; !system && text.Fold(scope.text) != "user" {
			p.fail(scope, "The scope must be 'sys' or 'user'. Write a name that contains a dot in [brackets].")
		}
	}
	name := p.next()
	if name.kind != nameToken && name.kind != quotedNameToken {
		p.fail(name, "Expected the name of a property.")
	}
	folded := text.Fold(name.text)
	if !system {
		return property{name: name.text, folded: folded}
	}
	known := systemProperties[folded]
	if known == nil {
		if !anySystem {
			p.fail(name, "There is no such system property. (A message's subject is sys.Label.)")
		}
		known = &systemProperty{}
	}
	return property{name: name.text, folded: folded, system: known}
}

func (p *parser) statement() statement {
	if p.accept("REMOVE") {
		return statement{target: p.property(true)}
	}
	if !p.accept("SET") {
		p.fail(p.peek(), "Expected SET or REMOVE.")
	}
	first := p.peek()
	target := p.property(false)
	if target.system != nil && target.system.write == nil {
		p.fail(first, fmt.Sprintf("The system property '%s' is read-only.", target.name))
	}
	p.expect("=")
	return statement{target: target, value: p.value()}
}
