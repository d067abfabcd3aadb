package filter

import (
	"unicode/utf8"

	"raftbus/fsm/message"
)

type like struct {
	subject, pattern, escape expression
	// compiled is set when the pattern and the escape are constants.
	compiled []rune
}

// A compiled pattern is literal characters and these two.
const (
	anyRun rune = -1 - iota
	anyOne
)

func (l like) decide(e *evaluation) (truth, error) {
	subject, pattern, err := computeBoth(e, l.subject, l.pattern)
	if err != nil {
		return maybe, err
	}
	escape, err := l.escape.compute(e)
	switch {
	case err != nil || subject.Kind == unknownKind || pattern.Kind == unknownKind || escape.Kind == unknownKind:
		return maybe, err
	case subject.IsNull() || pattern.IsNull():
		return no, nil
	case pattern.Kind != message.String:
		return maybe, mismatch("LIKE", subject, pattern)
	case escape.Kind != message.String && escape.Kind != message.Char && !escape.IsNull():
		return maybe, mismatch("ESCAPE", pattern, escape)
	}
	compiled := l.compiled
	if compiled == nil {
		if err := e.spend(len(pattern.Text)); err != nil {
			return maybe, err
		}
		compiled = compilePattern(pattern.Text, textOf(escape))
	}
	return matchPattern(e, compiled, textOf(subject))
}

func compilePattern(pattern, escape string) []rune {
	escaper, _ := utf8.DecodeRuneInString(escape)
	compiled := make([]rune, 0, len(pattern))
	escaped := false
	for _, r := range pattern {
		switch {
		case escaped:
			compiled, escaped = append(compiled, r), false
		case escape != "" && r == escaper:
			escaped = true
		case r == '_':
			compiled = append(compiled, anyOne)
		case r != '%':
			compiled = append(compiled, r)
		case len(compiled) == 0 || compiled[len(compiled)-1] != anyRun:
			compiled = append(compiled, anyRun)
		}
	}
	return compiled
}

// matchPattern follows every possible position in the pattern at once, so it never backtracks.
func matchPattern(e *evaluation, pattern []rune, text string) (truth, error) {
	var buffers [2][16]int
	positions, following := reach(pattern, buffers[0][:0], 0), buffers[1][:0]
	for _, r := range text {
		if err := e.spend(len(positions)); err != nil {
			return maybe, err
		}
		for _, at := range positions {
			switch {
			case at == len(pattern):
			case pattern[at] == anyRun && r != '\n':
				following = reach(pattern, following, at)
			case pattern[at] == anyOne || pattern[at] == r:
				following = reach(pattern, following, at+1)
			}
		}
		if len(following) == 0 {
			return no, nil
		}
		positions, following = following, positions[:0]
	}
	return truthOf(positions[len(positions)-1] == len(pattern)), nil
}

// reach adds a position to an ascending list, and the next one too where a run may be empty.
func reach(pattern []rune, positions []int, at int) []int {
	if len(positions) > 0 && positions[len(positions)-1] >= at {
		return positions
	}
	if at < len(pattern) && pattern[at] == anyRun {
		return append(positions, at, at+1)
	}
	return append(positions, at)
}
