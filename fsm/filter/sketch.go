package filter

import "unicode/utf8"

// triple is a hash of three bytes in a row.
type triple uint16

const tripleBits = 15

// tripleOf takes the bytes from the low end of window.
func tripleOf(window uint32) triple { return triple(window << 8 * 0x9e3779b1 >> (32 - tripleBits)) }

// triplesOf gives the last few triples of a pattern's literal text, since similar patterns tend to differ at the end.
func triplesOf(symbols []rune) []triple {
	const most = 8
	var (
		last          [most]triple
		window        uint32
		length, count int
		buffer        [utf8.UTFMax]byte
	)
	for _, symbol := range symbols {
		if symbol < 0 || symbol == utf8.RuneError {
			length = 0
			continue
		}
		for _, b := range utf8.AppendRune(buffer[:0], symbol) {
			window = window<<8 | uint32(b)
			length++
			if length >= 3 {
				last[count%most] = tripleOf(window)
				count++
			}
		}
	}
	return append([]triple(nil), last[:min(count, most)]...)
}

// sketch is the set of triples in a text that many filters search.
// A pattern with a triple that is not in it cannot match, and needs no search.
type sketch struct {
	subject  string
	searches int
	triples  *[1 << tripleBits / 64]uint64
}

// sketches has the first few texts of a message that were searched.
type sketches [4]sketch

// excludes reports true only if the pattern does not match.
func (all *sketches) excludes(s *Subject, p *pattern, subject string) bool {
	const shortest, searchesBefore = 32, 8
	if len(subject) < shortest || len(p.triples) == 0 {
		return false
	}
	for i := range all {
		k := &all[i]
		if k.searches == 0 {
			k.subject = subject
		}
		if len(k.subject) == len(subject) {
			s.Work += int64(len(subject)) / 32
		}
		if k.subject == subject {
			k.searches++
			return k.searches > searchesBefore && k.lacks(s, p.triples)
		}
	}
	return false
}

func (k *sketch) lacks(s *Subject, wanted []triple) bool {
	if k.triples == nil {
		k.triples = new([1 << tripleBits / 64]uint64)
		var window uint32
		for i := range len(k.subject) {
			window = window<<8 | uint32(k.subject[i])
			t := tripleOf(window)
			k.triples[t/64] |= 1 << (t % 64)
		}
		s.Work += 1000 + 2*int64(len(k.subject))
	}
	for _, t := range wanted {
		if k.triples[t/64]>>(t%64)&1 == 0 {
			return true
		}
	}
	return false
}
