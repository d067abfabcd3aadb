// Package text has the Unicode operations of the state machine, fixed at Unicode 15.0.
//
// The standard library's tables grow with each release of Go. With them, two
// replicas built by different toolchains could disagree on whether two names are
// the same or a filter parses, and an old log could replay to another state.
// Each function here gives what its namesake gave in Go 1.26.
package text

//go:generate go run generate.go

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// set lists, in ascending order, the characters at which membership changes. It starts outside.
type set []rune

func (s set) has(r rune) bool {
	changes, _ := slices.BinarySearch(s, r+1)
	return changes%2 == 1
}

// mapping holds what to add to each character, in pages of 256. A page with nothing to add is nil.
type mapping []*[256]rune

// newMapping takes each character that changes, followed by what it becomes, in ascending order.
func newMapping(pairs []rune) mapping {
	pages := make(mapping, pairs[len(pairs)-2]>>8+1)
	for pair := range slices.Chunk(pairs, 2) {
		from, to := pair[0], pair[1]
		if pages[from>>8] == nil {
			pages[from>>8] = new([256]rune)
		}
		pages[from>>8][from&0xff] = to - from
	}
	return pages
}

func (m mapping) of(r rune) rune {
	if page := int(r >> 8); page < len(m) && m[page] != nil {
		return r + m[page][r&0xff]
	}
	return r
}

func (m mapping) apply(s string) string {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf || lowerASCII(s[i]) != s[i] {
			return strings.Map(m.of, s)
		}
	}
	return s
}

var lowered, folded = newMapping(lowerPairs), newMapping(foldPairs)

func lowerASCII(letter byte) byte {
	if 'A' <= letter && letter <= 'Z' {
		return letter + 'a' - 'A'
	}
	return letter
}

// ToLower is strings.ToLower.
func ToLower(s string) string { return lowered.apply(s) }

// Fold gives two strings the same form exactly when EqualFold holds for them. ASCII comes out in lower case.
func Fold(s string) string { return folded.apply(s) }

// EqualFold is strings.EqualFold.
func EqualFold(a, b string) bool {
	i := 0
	for ; i < len(a) && i < len(b) && a[i]|b[i] < utf8.RuneSelf; i++ {
		if a[i] != b[i] && lowerASCII(a[i]) != lowerASCII(b[i]) {
			return false
		}
	}
	a, b = a[i:], b[i:]
	for _, r := range a {
		other, width := utf8.DecodeRuneInString(b)
		if width == 0 || r != other && folded.of(r) != folded.of(other) {
			return false
		}
		b = b[width:]
	}
	return b == ""
}

// CompareFold orders two strings as their Folds would be, and allocates nothing.
func CompareFold(a, b string) int {
	same := 0
	for same < len(a) && same < len(b) && a[same] == b[same] {
		same++
	}
	// The first difference may lie inside a character.
	for same > 0 && a[same-1] >= utf8.RuneSelf {
		same--
		if utf8.RuneStart(a[same]) {
			break
		}
	}
	a, b = a[same:], b[same:]
	for a != "" && b != "" {
		x, widthA := utf8.DecodeRuneInString(a)
		y, widthB := utf8.DecodeRuneInString(b)
		if order := cmp.Compare(folded.of(x), folded.of(y)); order != 0 {
			return order
		}
		a, b = a[widthA:], b[widthB:]
	}
	return cmp.Compare(len(a), len(b))
}

// IsLetter is unicode.IsLetter.
func IsLetter(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' <= r|0x20 && r|0x20 <= 'z'
	}
	return letters.has(r)
}

// IsDigit is unicode.IsDigit.
func IsDigit(r rune) bool {
	if r < utf8.RuneSelf {
		return '0' <= r && r <= '9'
	}
	return digits.has(r)
}

// IsSpace is unicode.IsSpace.
func IsSpace(r rune) bool {
	if r < utf8.RuneSelf {
		return r == ' ' || '\t' <= r && r <= '\r'
	}
	return spaces.has(r)
}

// TrimSpace is strings.TrimSpace.
func TrimSpace(s string) string { return strings.TrimFunc(s, IsSpace) }

// Quote is strconv.Quote, which is what the verb %q makes of a string.
func Quote(s string) string {
	quoted := []byte{'"'}
	for s != "" {
		r, width := utf8.DecodeRuneInString(s)
		if r >= utf8.RuneSelf && width > 1 && printable.has(r) {
			quoted = append(quoted, s[:width]...)
		} else {
			escaped := strconv.QuoteToASCII(s[:width])
			quoted = append(quoted, escaped[1:len(escaped)-1]...)
		}
		s = s[width:]
	}
	return string(append(quoted, '"'))
}

// QuoteRune is strconv.QuoteRune for a valid character.
func QuoteRune(r rune) string {
	if r >= utf8.RuneSelf && printable.has(r) {
		return fmt.Sprintf("'%c'", r)
	}
	return strconv.QuoteRuneToASCII(r)
}
