package filter

import (
	"cmp"
	"slices"
	"strings"
)

// Match is a rule that selected a message, or that failed on it with Err.
type Match struct {
	Subscription uint32
	Rule         *Compiled
	Err          error
}

func compareMatches(a, b Match) int {
	if a.Subscription != b.Subscription {
		return cmp.Compare(a.Subscription, b.Subscription)
	}
	return strings.Compare(a.Rule.lowerName, b.Rule.lowerName)
}

// Index holds all rules of one topic. The zero value is empty. Within a
// subscription, rule names must differ in more than case.
type Index struct {
	// scanned holds the rules that every message is tried against.
	scanned ruleList
	// correlated is a trie over the sorted terms of correlation filters, so a
	// message visits only filters whose leading terms it has.
	correlated  trie
	correlation int
	readers     int
}

type trie struct {
	rules    ruleList
	children map[term]*trie
}

// ruleList is in the order of compareMatches, whatever the order of insertion.
type ruleList []Match

func (l *ruleList) insert(entry Match) {
	i, _ := slices.BinarySearchFunc(*l, entry, compareMatches)
	*l = slices.Insert(*l, i, entry)
}

func (l *ruleList) remove(entry Match) bool {
	i, found := slices.BinarySearchFunc(*l, entry, compareMatches)
	if found {
		*l = slices.Delete(*l, i, i+1)
	}
	return found
}

// Add enters a subscription's rule. To replace a rule, Remove the old one first.
func (x *Index) Add(subscription uint32, rule *Compiled) {
	list := &x.scanned
	if rule.Rule.Kind == Correlation {
		list = &x.correlated.grow(rule.terms).rules
	}
	list.insert(Match{Subscription: subscription, Rule: rule})
	x.count(rule, 1)
}

// Remove takes out a rule given to Add, if it is there.
func (x *Index) Remove(subscription uint32, rule *Compiled) {
	entry := Match{Subscription: subscription, Rule: rule}
	var removed bool
	if rule.Rule.Kind == Correlation {
		removed = x.correlated.remove(rule.terms, entry)
	} else {
		removed = x.scanned.remove(entry)
	}
	if removed {
		x.count(rule, -1)
	}
}

func (x *Index) count(rule *Compiled, change int) {
	if rule.Rule.Kind == Correlation {
		x.correlation += change
	}
	if rule.readsProperties() {
		x.readers += change
	}
}

// Counts gives the number of filters of each quota. True and false filters count as SQL.
func (x *Index) Counts() (sql, correlation int) { return len(x.scanned), x.correlation }

// ReadsProperties is false when every rule is a true or false filter with no
// action. Subject.Properties may then be nil.
func (x *Index) ReadsProperties() bool { return x.readers > 0 }

// Select appends the rules that match or fail, ordered by subscription and then by lower-cased name.
func (x *Index) Select(s *Subject, into []Match) []Match {
	start := len(into)
	var shared *evaluation
	for _, entry := range x.scanned {
		matched := entry.Rule.Rule.Kind == True
		if entry.Rule.Rule.Kind == SQL {
			if shared == nil {
				shared = &evaluation{Subject: s}
			}
			matched, entry.Err = entry.Rule.matchSQL(shared)
		}
		if matched || entry.Err != nil {
			into = append(into, entry)
		}
	}
	if x.correlation > 0 {
		var buffer [16]term
		into = x.correlated.collect(messageTerms(s.Properties, buffer[:0]), into)
		slices.SortFunc(into[start:], compareMatches)
	}
	return into
}

func (t *trie) grow(path []term) *trie {
	for _, step := range path {
		child := t.children[step]
		if child == nil {
			if t.children == nil {
				t.children = map[term]*trie{}
			}
			child = new(trie)
			t.children[step] = child
		}
		t = child
	}
	return t
}

func (t *trie) remove(path []term, entry Match) bool {
	if len(path) == 0 {
		return t.rules.remove(entry)
	}
	child := t.children[path[0]]
	if child == nil || !child.remove(path[1:], entry) {
		return false
	}
	if len(child.rules) == 0 && len(child.children) == 0 {
		delete(t.children, path[0])
	}
	return true
}

func (t *trie) collect(terms []term, into []Match) []Match {
	into = append(into, t.rules...)
	for i, unvisited := 0, len(t.children); i < len(terms) && unvisited > 0; i++ {
		if child := t.children[terms[i]]; child != nil {
			into = child.collect(terms[i+1:], into)
			unvisited--
		}
	}
	return into
}
