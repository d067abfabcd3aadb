package filter

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is the right side of LIKE.
type pattern struct {
	// symbols are literal characters, anyRun and anyOne.
	symbols []rune
	// fixed counts the symbols that match exactly one character.
	fixed int
	// pieces are the texts around each anyRun. They are nil unless searching for them in turn decides a match.
	pieces []string
	// triples are some that any matching text has.
	triples []triple
	// spansLines lets a run take line feeds, as it does in JMS and not in Service Bus's SQL.
	spansLines bool
}

const (
	anyRun rune = -1 - iota
	anyOne
)

// patternByteWork is the cost of compilePattern for each byte.
const patternByteWork = 20

func compilePattern(source, escape string) *pattern {
	escaper, _ := utf8.DecodeRuneInString(escape)
	symbols := make([]rune, 0, len(source))
	escaped, runs := false, 0
	for _, r := range source {
		switch {
		case escaped:
			symbols, escaped = append(symbols, r), false
		case escape != "" && r == escaper:
			escaped = true
		case r == '_':
			symbols = append(symbols, anyOne)
		case r != '%':
			symbols = append(symbols, r)
		case len(symbols) == 0 || symbols[len(symbols)-1] != anyRun:
			symbols, runs = append(symbols, anyRun), runs+1
		}
	}
	p := &pattern{symbols: symbols, fixed: len(symbols) - runs, triples: triplesOf(symbols)}
	// A search compares bytes, but U+FFFD also matches any byte that is not UTF-8. And where
	// a piece can take a line feed, which no run can, its first occurrence may be the wrong one.
	if !slices.ContainsFunc(symbols, func(r rune) bool { return r == anyOne || r == utf8.RuneError || r == '\n' }) {
		p.pieces = make([]string, 0, runs+1)
		for range runs {
			end := slices.Index(symbols, anyRun)
			p.pieces, symbols = append(p.pieces, string(symbols[:end])), symbols[end+1:]
		}
		p.pieces = append(p.pieces, string(symbols))
	}
	return p
}

func (p *pattern) memoryBytes() int {
	return 128 + 5*cap(p.symbols) + 16*len(p.pieces)
}

// searches is false for a pattern that only looks at the two ends of a text.
func (p *pattern) searches() bool { return p.pieces == nil || len(p.pieces) > 2 }

// work is the most that matches costs for a text of this length.
func (p *pattern) work(length int) int64 {
	switch size, fixed := int64(length), int64(p.fixed); {
	case size < fixed:
		return nodeWork
	case p.pieces == nil:
		return 200 + (size+fixed)*(6+2*(fixed/64))
	case p.searches():
		return nodeWork*int64(len(p.pieces)) + size*(1+fixed/512)
	default:
		return nodeWork + size/16
	}
}

func (p *pattern) matches(subject string) bool {
	switch {
	case len(subject) < p.fixed:
		return false
	case p.pieces == nil:
		return p.simulate(subject)
	case len(p.pieces) == 1:
		return subject == p.pieces[0]
	}
	last := len(p.pieces) - 1
	rest, starts := strings.CutPrefix(subject, p.pieces[0])
	rest, ends := strings.CutSuffix(rest, p.pieces[last])
	if !starts || !ends {
		return false
	}
	for _, piece := range p.pieces[1:last] {
		at := strings.Index(rest, piece)
		if at < 0 {
			return false
		}
		rest = rest[at+len(piece):]
	}
	return p.spansLines || strings.IndexByte(subject, '\n') < 0
}

// simulate follows every possible position in the pattern at once, 64 to a machine word, so it never
// backtracks. Position i is set while the text so far can match the pattern up to its ith fixed symbol.
func (p *pattern) simulate(subject string) bool {
	words := p.fixed/64 + 1
	// Each row of the table is a set of positions. A literal character has a row for where it is expected.
	const reachedRow, runRow, anyRow, firstLiteralRow = 0, 1, 2, 3
	var (
		asciiRows [utf8.RuneSelf]int32
		otherRows map[rune]int32
		buffer    [32]uint64
	)
	rowOf := func(r rune) int32 {
		if r < utf8.RuneSelf {
			return asciiRows[r]
		}
		return otherRows[r]
	}
	table := append(buffer[:0], make([]uint64, firstLiteralRow*words)...)
	position := 0
	for _, symbol := range p.symbols {
		var row int32
		switch {
		case symbol == anyRun:
			row = runRow
		case symbol == anyOne:
			row = anyRow
		case rowOf(symbol) != 0:
			row = rowOf(symbol)
		default:
			row = int32(len(table) / words)
			table = append(table, make([]uint64, words)...)
			if symbol < utf8.RuneSelf {
				asciiRows[symbol] = row
			} else {
				if otherRows == nil {
					otherRows = map[rune]int32{}
				}
				otherRows[symbol] = row
			}
		}
		table[int(row)*words+position/64] |= 1 << (position % 64)
		if symbol != anyRun {
			position++
		}
	}

	reached, runs, anys := table[reachedRow*words:][:words], table[runRow*words:][:words], table[anyRow*words:][:words]
	reached[0] = 1
	for _, r := range subject {
		expected := table[int(max(rowOf(r), anyRow))*words:][:words]
		var carry, alive uint64
		for i, was := range reached {
			advancing := was & (expected[i] | anys[i])
			now := advancing<<1 | carry
			if r != '\n' || p.spansLines {
				now |= was & runs[i]
			}
			reached[i], carry, alive = now, advancing>>63, alive|now
		}
		if alive == 0 {
			return false
		}
	}
	return reached[p.fixed/64]>>(p.fixed%64)&1 == 1
}
