package text

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

type facts struct {
	letter, digit, space      bool
	lower, quoted, quotedRune string
}

// everyCharacter gives only a sample of the planes that are empty or private.
func everyCharacter(yield func(rune) bool) {
	for r := range unicode.MaxRune + 1 {
		if plane := r >> 16; (plane < 4 || plane == 14 || r%251 == 0) && !yield(r) {
			return
		}
	}
}

// The digest holds on any toolchain. One with the same Unicode version also shows that the tables are right.
func TestEveryCharacter(t *testing.T) {
	const digest = "cf9f00ad770e9749"
	hash := sha256.New()
	for r := range everyCharacter {
		s := string(r)
		got := facts{IsLetter(r), IsDigit(r), IsSpace(r), ToLower(s), Quote(s), QuoteRune([]rune(s)[0])}
		fmt.Fprintln(hash, got, Fold(s))
		if unicode.Version != unicodeVersion {
			continue
		}
		want := facts{unicode.IsLetter(r), unicode.IsDigit(r), unicode.IsSpace(r), strings.ToLower(s), strconv.Quote(s), strconv.QuoteRune(r)}
		if got != want || !strings.EqualFold(s, Fold(s)) || Fold(s) != Fold(string(unicode.SimpleFold(r))) {
			t.Fatalf("%U: got %v and the fold %+q, want %v", r, got, Fold(s), want)
		}
	}
	if got := fmt.Sprintf("%x", hash.Sum(nil)[:8]); got != digest {
		t.Errorf("the digest is %s, and must stay %s", got, digest)
	}
}

// These characters are old enough to be the same in every toolchain.
func TestStringsAgreeWithTheStandardLibrary(t *testing.T) {
	parts := rapid.SampledFrom([]string{"k", "K", "\u212a", "σ", "ς", "Σ", "İ", "i", "@", "`", " ", "\u0085", "\"", "\xff", "\xe2\x84", "\ufffd"})
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			a := strings.Join(rapid.SliceOfN(parts, 0, 3).Draw(t, "a"), "")
			b := strings.Join(rapid.SliceOfN(parts, 0, 3).Draw(t, "b"), "")
			if want := strings.EqualFold(a, b); EqualFold(a, b) != want || (Fold(a) == Fold(b)) != want || !EqualFold(a, Fold(a)) {
				t.Fatalf("%+q and %+q: want %v", a, b, want)
			}
			if got := CompareFold(a, b); got != strings.Compare(Fold(a), Fold(b)) {
				t.Fatalf("%+q and %+q compare as %d", a, b, got)
			}
			if ToLower(a) != strings.ToLower(a) || TrimSpace(a) != strings.TrimSpace(a) || Quote(a) != strconv.Quote(a) {
				t.Fatalf("%+q differs", a)
			}
		}
	})
}
