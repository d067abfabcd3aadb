package filter

import "raftbus/fsm/message"

type like struct {
	subject, pattern, escape expression
	// constant is set when the pattern and the escape are constant strings.
	constant bool
	// compiled is nil unless they are, and also when the pattern is too long to keep.
	compiled *pattern
}

func (l *like) decide(e *evaluation) (truth, error) {
	subject, pattern, err := computeBoth(e, l.subject, l.pattern)
	if err != nil {
		return maybe, err
	}
	escape, err := l.escape.compute(e)
	switch {
	case err != nil || subject.Kind == unknownKind || pattern.Kind == unknownKind || escape.Kind == unknownKind:
		return maybe, err
	case subject.IsNull() || pattern.IsNull() || e.jms && subject.Kind != message.String:
		return no, nil
	case pattern.Kind != message.String:
		return maybe, mismatch("LIKE", subject, pattern)
	case escape.Kind != message.String && escape.Kind != message.Char && !escape.IsNull():
		return maybe, mismatch("ESCAPE", pattern, escape)
	}
	compiled := l.compiled
	if !l.constant {
		if err := e.steps.add(e.Subject, len(pattern.Text)); err != nil {
			return maybe, err
		}
	}
	if compiled == nil {
		if err := e.charge(formatWork + patternByteWork*int64(len(pattern.Text))); err != nil {
			return maybe, err
		}
		compiled = compilePattern(pattern.Text, textOf(escape))
	}
	if err := e.charge(nodeWork + textWork(subject)); err != nil {
		return maybe, err
	}
	return e.matchPattern(compiled, textOf(subject))
}

func (e *evaluation) matchPattern(p *pattern, subject string) (truth, error) {
	work := p.work(len(subject))
	if err := e.allow(work); err != nil {
		return maybe, err
	}
	if err := e.steps.addMatch(e.Subject, p, subject); err != nil {
		return maybe, err
	}
	if p.searches() && e.sketches.excludes(e.Subject, p, subject) {
		return no, nil
	}
	e.Work += work
	return truthOf(p.matches(subject)), nil
}
