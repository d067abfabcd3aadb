package filter

import (
	"fmt"
	"sync"

	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// Kinds of value that exist only during an evaluation.
const (
	// unknownKind is an application property that the message lacks.
	unknownKind = message.Opaque + 1 + iota
	// stateKind is sys.State, an enumeration that compares only with itself.
	stateKind
)

var unknown = message.Value{Kind: unknownKind}

// failure is an error in .NET's words, which users read in a dead letter's description.
type failure string

func (f failure) Error() string { return string(f) }

func failuref(format string, arguments ...any) error {
	return failure(fmt.Sprintf(format, arguments...))
}

const (
	errDivideByZero failure = "Attempted to divide by zero."
	errOverflow     failure = "Arithmetic operation resulted in an overflow."
	errFormat       failure = "Input string was not in a correct format."
	errDateRange    failure = "The added or subtracted value results in an un-representable DateTime."
	errTooMuchWork  failure = "The expression is too costly to evaluate for this message."
	errTextTooLong  failure = "The expression produces more text than the properties of a message can hold."
)

// maxText bounds one joined string, and what an action adds to a message.
const maxText = 64 << 10

// evaluation is one call's view of a message. What it learns about the message lasts
// only for that call, so a replica that was restored between two calls counts the same work.
type evaluation struct {
	*Subject
	names    nameTable
	sketches sketches
	printed  [2]printedField
	lists    []key

	// jms is set while the present filter is a selector, whose operators are those of java.go.
	jms bool
	// allowed and steps are what the present filter or action has used of its limit.
	allowed int64
	steps   stepCount
}

// evaluations spares a topic an allocation for each message.
var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

func newEvaluation(s *Subject) *evaluation {
	e := evaluations.Get().(*evaluation)
	e.Subject = s
	return e
}

func (e *evaluation) release() {
	*e = evaluation{lists: e.lists[:0]}
	evaluations.Put(e)
}

// noProperties is only read.
var noProperties message.Properties

func (e *evaluation) properties() *message.Properties {
	if e.Properties == nil {
		return &noProperties
	}
	return e.Properties
}

func (e *evaluation) user(folded string) message.Value {
	e.Work += nodeWork + int64(len(folded))/8
	if position := e.names.find(e.Subject, folded); position >= 0 {
		return e.standard(plain(e.Properties.User[position].Value))
	}
	return unknown
}

func (e *evaluation) compare(operator comparator, left, right message.Value) (truth, error) {
	if err := e.charge(compareWork(left, right)); err != nil {
		return maybe, err
	}
	if e.jms {
		return operator.applyInJava(left, right), nil
	}
	return operator.apply(left, right)
}

// plain turns a symbol into the string that .NET sees, and drops how a date was written.
func plain(v message.Value) message.Value {
	switch v.Kind {
	case message.Symbol:
		v.Kind = message.String
	case message.Timestamp:
		v.Text = ""
	default:
	}
	return v
}

// truth is SQL's three-valued logic.
type truth int8

const (
	no truth = iota - 1
	maybe
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

type test interface {
	decide(*evaluation) (truth, error)
}

type expression interface {
	compute(*evaluation) (message.Value, error)
}

// junction is AND when decisive is no, and OR when it is yes.
type junction struct {
	decisive truth
	tests    []test
}

func (j junction) decide(e *evaluation) (truth, error) {
	result := -j.decisive
	for _, operand := range j.tests {
		outcome, err := operand.decide(e)
		if err != nil || outcome == j.decisive {
			return outcome, err
		}
		if outcome == maybe {
			result = maybe
		}
	}
	return result, nil
}

type negation struct{ operand test }

func (n negation) decide(e *evaluation) (truth, error) {
	e.Work += nodeWork / 2
	outcome, err := n.operand.decide(e)
	return -outcome, err
}

type exists struct{ target property }

func (x exists) decide(e *evaluation) (truth, error) {
	return truthOf(x.target.read(e).Kind != unknownKind), nil
}

type isNull struct{ target property }

func (n isNull) decide(e *evaluation) (truth, error) {
	kind := n.target.read(e).Kind
	return truthOf(kind == message.Null || kind == unknownKind), nil
}

type comparison struct {
	operator    comparator
	left, right expression
}

func (c comparison) decide(e *evaluation) (truth, error) {
	left, right, err := computeBoth(e, c.left, c.right)
	if err != nil {
		return maybe, err
	}
	return e.compare(c.operator, left, right)
}

func computeBoth(e *evaluation, first, second expression) (left, right message.Value, err error) {
	if left, err = first.compute(e); err == nil {
		right, err = second.compute(e)
	}
	return left, right, err
}

type membership struct {
	subject expression
	items   []expression
}

func (m membership) decide(e *evaluation) (truth, error) {
	subject, err := m.subject.compute(e)
	if err != nil {
		return maybe, err
	}
	result := no
	for _, item := range m.items {
		value, err := item.compute(e)
		if err != nil {
			return maybe, err
		}
		outcome, err := e.compare(equals, subject, value)
		if err != nil || outcome == yes {
			return outcome, err
		}
		result = max(result, outcome)
	}
	return result, nil
}

type constant message.Value

func (c constant) compute(*evaluation) (message.Value, error) { return message.Value(c), nil }

// property is an application property unless system is set.
type property struct {
	name, folded string
	system       *systemProperty
}

func (p property) read(e *evaluation) message.Value {
	if p.system != nil {
		e.Work += nodeWork
		return p.system.read(e)
	}
	return e.user(p.folded)
}

func (p property) compute(e *evaluation) (message.Value, error) { return p.read(e), nil }

// lookup is property(name).
type lookup struct{ name expression }

func (l lookup) compute(e *evaluation) (message.Value, error) {
	name, err := l.name.compute(e)
	switch {
	case err != nil || name.Kind == unknownKind:
		return unknown, err
	case name.Kind != message.String:
		return unknown, failuref("The name of a property must be a string, but is of type '%s'.", typeName(name.Kind))
	}
	if err := e.charge(nodeWork + foldWork*int64(len(name.Text))); err != nil {
		return unknown, err
	}
	return e.user(text.Fold(name.Text)), nil
}

type newID struct{}

func (newID) compute(e *evaluation) (message.Value, error) {
	if e.NewID == nil {
		return unknown, failure("newid() cannot be used here.")
	}
	e.Work += formatWork
	return message.UUIDValue(e.NewID()), nil
}

type arithmetic struct {
	operator    byte
	left, right expression
}

func (a arithmetic) compute(e *evaluation) (message.Value, error) {
	left, right, err := computeBoth(e, a.left, a.right)
	if err != nil || left.Kind == unknownKind || right.Kind == unknownKind {
		e.Work += nodeWork
		return unknown, err
	}
	if e.jms || a.operator != '+' || (left.Kind != message.String && right.Kind != message.String) {
		if err := e.charge(calculateWork(a.operator, left, right)); err != nil {
			return unknown, err
		}
		if e.jms {
			return calculateInJava(a.operator, left, right), nil
		}
		return calculate(a.operator, left, right)
	}
	head, tail := textOf(left), textOf(right)
	if len(head)+len(tail) > maxText {
		return unknown, errTextTooLong
	}
	if err := e.charge(3*nodeWork + textWork(left) + textWork(right) + int64(len(head)+len(tail))/2); err != nil {
		return unknown, err
	}
	return message.StringValue(head + tail), e.steps.add(e.Subject, len(head)+len(tail))
}

type signed struct {
	operator byte
	operand  expression
}

func (s signed) compute(e *evaluation) (message.Value, error) {
	operand, err := s.operand.compute(e)
	if err != nil || operand.Kind == unknownKind || operand.IsNull() {
		e.Work += nodeWork / 2
		return operand, err
	}
	if err := e.charge(calculateWork(s.operator, operand, operand)); err != nil {
		return unknown, err
	}
	if e.jms {
		return applySignInJava(s.operator, operand), nil
	}
	return applySign(s.operator, operand)
}
