package filter

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"raftbus/fsm/message"
)

// shape is how an SQL filter begins, without its constants. The filters
// "tenant = 'a' AND amount > 1" and "tenant = 'b' AND amount > 2" have one shape.
//
// A filter may be passed over only if evaluating it would do nothing at all: not
// match, not fail and not draw a newid(). That is so when none of its first tests
// can fail on the message and one of them is false, since AND stops there. Whether
// they can fail depends on types alone, so it is decided once for a whole shape.
type shape struct {
	// name is the same for two shapes exactly when they are equal.
	name string
	// all lists the filters of this shape. The keys of their other lists grow from it.
	all    key
	probes []probe
	// whole is set when the filter has no tests but these.
	whole bool
}

// probe is a comparison of a property with constants of one class.
type probe struct {
	target property
	class  class
	// keyed is set when the test is for equality, and its constants are part of the filter's keys.
	keyed bool
}

// maxProbes bounds the work that one shape causes for each message.
const maxProbes = 4

// class is a set of kinds that compare with one another without fail.
type class uint8

const (
	otherClass class = iota
	stringClass
	boolClass
	numberClass
)

// classify also gives a form that is identical for values that compare as equal.
func classify(v message.Value) (class, message.Value) {
	switch {
	case v.Kind == message.String:
		return stringClass, v
	case v.Kind == message.Bool:
		return boolClass, v
	case v.Kind == message.Float64, isInteger(v.Kind) && v.Kind != message.Uint64:
		number, _ := v.Float()
		if number == 0 || math.IsNaN(number) {
			number = 0 // Zero has two signs, and NaN equals nothing, so any form will do for it.
		}
		return numberClass, message.FloatValue(number)
	default:
		return otherClass, v
	}
}

// shapeOf gives a filter's shape and its lists. The shape is nil unless one of the first tests is for equality.
func shapeOf(condition test) (*shape, []key) {
	var (
		s       shape
		choices [][]message.Value
		keys    = 1
	)
	tests := conjuncts(condition)
	for _, t := range tests[:min(len(tests), maxProbes)] {
		p, values, ok := probeOf(t)
		if !ok {
			break
		}
		// A filter gets a key for each combination of constants, so only one test may have several.
		p.keyed = p.keyed && (keys == 1 || len(values) == 1)
		if p.keyed {
			choices, keys = append(choices, values), keys*len(values)
		}
		s.probes = append(s.probes, p)
		s.name += fmt.Sprintf("%d:%s %t %d %t,", len(p.target.folded), p.target.folded, p.target.system != nil, p.class, p.keyed)
	}
	if len(choices) == 0 {
		return nil, []key{alwaysTried}
	}
	s.whole = len(s.probes) == len(tests)
	s.name += fmt.Sprint(s.whole)
	s.all = key(0).withText(s.name)
	lists := []key{s.all}
	for _, values := range choices {
		longer := make([]key, 0, len(lists)*len(values)+1)
		for _, list := range lists {
			for _, value := range values {
				longer = append(longer, list.withValue(value))
			}
		}
		lists = longer
	}
	return &s, append(lists, s.all)
}

// conjuncts lists the tests that must all hold, in the order of evaluation.
func conjuncts(t test) []test {
	and, isJunction := t.(junction)
	if !isJunction || and.decisive != no {
		return []test{t}
	}
	var all []test
	for _, operand := range and.tests {
		all = append(all, conjuncts(operand)...)
	}
	return all
}

// probeOf recognizes a comparison with a constant, IN with constants, and an OR of equalities on one property.
func probeOf(t test) (p probe, values []message.Value, ok bool) {
	switch t := t.(type) {
	case comparison:
		if p, values, ok = probeAgainst(t.left, t.right); !ok {
			p, values, ok = probeAgainst(t.right, t.left)
		}
		p.keyed = t.operator == equals
		return p, values, ok && (!t.operator.ordering || p.class == numberClass)
	case membership:
		return probeOfAny(len(t.items), func(i int) test { return comparison{equals, t.subject, t.items[i]} })
	case junction:
		if t.decisive == yes {
			return probeOfAny(len(t.tests), func(i int) test { return t.tests[i] })
		}
	}
	return probe{}, nil, false
}

func probeOfAny(count int, alternative func(int) test) (first probe, all []message.Value, ok bool) {
	for i := range count {
		p, values, ok := probeOf(alternative(i))
		if i == 0 {
			first = p
		}
		if !ok || !p.keyed || p.class != first.class || p.target.folded != first.target.folded || p.target.system != first.target.system {
			return probe{}, nil, false
		}
		all = append(all, values...)
	}
	return first, all, true
}

func probeAgainst(subject, other expression) (probe, []message.Value, bool) {
	target, isProperty := subject.(property)
	fixed, isConstant := other.(constant)
	class, value := classify(message.Value(fixed))
	return probe{target: target, class: class}, []message.Value{value}, isProperty && isConstant && class != otherClass
}

// listFor names the list of the filters of this shape that must be evaluated, if there are any.
func (s *shape) listFor(e *evaluation) (list key, found bool) {
	list, found = s.all, true
	undecided := false
	for i := range s.probes {
		p := &s.probes[i]
		value := p.target.read(e)
		class, form := classify(value)
		e.Work += probeWork + int64(min(len(form.Text), 256))/2
		switch {
		case value.Kind == unknownKind:
			undecided = undecided || p.keyed
		case value.IsNull():
			found = found && !p.keyed
		case class != p.class:
			return s.all, true
		case p.keyed:
			list = list.withValue(form)
		}
	}
	if undecided && found {
		// No filter can match, but AND goes on after an unknown, and a later test may fail.
		return s.all, !s.whole
	}
	return list, found
}

// shapeSet has the shapes that are in use, ordered by name.
type shapeSet []countedShape

type countedShape struct {
	*shape
	filters int
}

func (set *shapeSet) count(s *shape, change int) {
	i, found := slices.BinarySearchFunc(*set, s.name, func(c countedShape, name string) int { return strings.Compare(c.name, name) })
	if !found {
		*set = slices.Insert(*set, i, countedShape{shape: s})
	}
	(*set)[i].filters += change
	if (*set)[i].filters == 0 {
		*set = slices.Delete(*set, i, i+1)
	}
}
