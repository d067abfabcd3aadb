package filter

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"raftbus/fsm/text"
)

// SyntaxError is a fault in a filter or an action, with its place.
type SyntaxError struct {
	// Line counts from 1, and Column counts characters from 0.
	Line, Column int
	Token        string
	Details      string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("There was an error parsing the SQL expression. [Token line=%d, column=%d, Token in error= %s, Additional details= %s]",
		e.Line, e.Column, e.Token, e.Details)
}

type tokenKind uint8

const (
	endToken tokenKind = iota
	// fixedToken is punctuation, or a keyword in upper case.
	fixedToken
	nameToken
	quotedNameToken
	stringToken
	numberToken
	parameterToken
	// faultToken ends the tokens early. Its text says what is wrong.
	faultToken
)

type token struct {
	kind       tokenKind
	text       string
	start, end int
}

var (
	keywords    = []string{"AND", "OR", "NOT", "IS", "NULL", "IN", "LIKE", "ESCAPE", "EXISTS", "TRUE", "FALSE", "SET", "REMOVE"}
	punctuation = []string{"<>", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ",", ";", "."}
)

// tokenize always ends with an endToken or a faultToken.
func tokenize(source string, scan func(rest string) (kind tokenKind, content string, width int)) []token {
	var tokens []token
	for position := 0; ; {
		rest := strings.TrimLeftFunc(source[position:], text.IsSpace)
		start := len(source) - len(rest)
		kind, content, width := scan(rest)
		position = start + width
		tokens = append(tokens, token{kind: kind, text: content, start: start, end: position})
		if kind == endToken || kind == faultToken {
			return tokens
		}
	}
}

func scan(rest string) (kind tokenKind, content string, width int) {
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return endToken, "", 0
	case first == '\'':
		return scanQuoted(rest, stringToken, '\'')
	case first == '"':
		return scanQuoted(rest, quotedNameToken, '"')
	case first == '[':
		return scanQuoted(rest, quotedNameToken, ']')
	case first == '@':
		width = 1 + wordWidth(rest[1:])
		return parameterToken, rest[:width], width
	case digitsWidth(rest) > 0:
		width = numberWidth(rest)
		return numberToken, rest[:width], width
	case text.IsLetter(first):
		return wordToken(rest[:wordWidth(rest)], keywords)
	}
	for _, mark := range punctuation {
		if strings.HasPrefix(rest, mark) {
			return fixedToken, mark, len(mark)
		}
	}
	return unrecognized(rest)
}

func unrecognized(rest string) (tokenKind, string, int) {
	first, width := utf8.DecodeRuneInString(rest)
	return faultToken, fmt.Sprintf("Unrecognized character %s.", text.QuoteRune(first)), width
}

func wordToken(word string, keywords []string) (tokenKind, string, int) {
	if i := slices.IndexFunc(keywords, func(keyword string) bool { return len(keyword) == len(word) && text.EqualFold(keyword, word) }); i >= 0 {
		return fixedToken, keywords[i], len(word)
	}
	return nameToken, word, len(word)
}

// scanQuoted reads up to closer, which stands for itself when doubled.
func scanQuoted(rest string, kind tokenKind, closer byte) (tokenKind, string, int) {
	var text []byte
	for i := 1; i < len(rest); i++ {
		if rest[i] == closer {
			if i++; i == len(rest) || rest[i] != closer {
				return kind, string(text), i
			}
		}
		text = append(text, rest[i])
	}
	return faultToken, fmt.Sprintf("The closing %c is missing.", closer), 1
}

func wordWidth(rest string) int {
	return len(rest) - len(strings.TrimLeftFunc(rest, func(r rune) bool { return r == '_' || text.IsLetter(r) || text.IsDigit(r) }))
}

func digitsWidth(rest string) int { return len(rest) - len(strings.TrimLeft(rest, "0123456789")) }

func numberWidth(rest string) int {
	width := digitsWidth(rest)
	for _, openers := range [][]string{{"."}, {"e", "E", "e+", "E+", "e-", "E-"}} {
		for _, opener := range openers {
			if after, found := strings.CutPrefix(rest[width:], opener); found && digitsWidth(after) > 0 {
				width += len(opener) + digitsWidth(after)
				break
			}
		}
	}
	return width
}
