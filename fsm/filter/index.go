package filter

import (
	"maps"
	"math/bits"

	"github.com/tidwall/btree"
)

// Match is a rule that selected a message, or that failed on it with Err.
type Match struct {
	Subscription uint32
	Rule         *Compiled
	Err          error
}

// Index holds all rules of one topic. The zero value is empty. Within a
// subscription, rule names must differ in more than case.
//
// A rule is in a few lists, and a message picks the lists whose rules could match
// or fail on it. Each rule found that way is then evaluated in full, so two lists
// that happen to have the same key cost time and change no result.
type Index struct {
	// listings has every list, one after the other, each in the order of Select.
	listings *btree.BTreeG[listing]
	// uses counts the rules that have each key among their lists or their marks.
	uses     map[key]int32
	mostUses int
	shapes   shapeSet

	sql, correlation, readers, defaults int
}

// listing is a rule's place in one list.
type listing struct {
	list key
	place
	rule *Compiled
}

// place orders the rules of a topic.
type place struct {
	subscription uint32
	lowerName    string
}

func (p place) before(other place) bool {
	return p.subscription < other.subscription || p.subscription == other.subscription && p.lowerName < other.lowerName
}

func listingLess(a, b listing) bool {
	return a.list < b.list || a.list == b.list && a.before(b.place)
}

// Add enters a subscription's rule. To replace a rule, Remove the old one first.
func (x *Index) Add(subscription uint32, rule *Compiled) {
	if x.listings == nil {
		x.listings = btree.NewBTreeGOptions(listingLess, btree.Options{NoLocks: true})
		x.uses = map[key]int32{}
	}
	for _, list := range rule.lists {
		x.listings.Set(listing{list, place{subscription, rule.lowerName}, rule})
	}
	x.count(rule, 1)
	x.mostUses = max(x.mostUses, len(x.uses))
}

// Remove takes out a rule given to Add, if it is there.
func (x *Index) Remove(subscription uint32, rule *Compiled) {
	if x.listings == nil {
		return
	}
	at := place{subscription, rule.lowerName}
	if _, found := x.listings.Get(listing{list: rule.lists[0], place: at}); !found {
		return
	}
	for _, list := range rule.lists {
		x.listings.Delete(listing{list: list, place: at})
	}
	x.count(rule, -1)
	x.shrink()
}

// shrink replaces a map that has lost most of its keys, since a map never gives memory back.
func (x *Index) shrink() {
	if len(x.uses) < x.mostUses/4 {
		x.uses = maps.Collect(maps.All(x.uses))
		x.mostUses = len(x.uses)
	}
}

func (x *Index) count(rule *Compiled, change int) {
	if rule.Rule.Kind == Correlation {
		x.correlation += change
	} else {
		x.sql += change
	}
	if rule.readsProperties() {
		x.readers += change
	}
	if rule.Rule.Kind == True && rule.Rule.Name == DefaultRuleName && !rule.HasAction() {
		x.defaults += change
	}
	if rule.shape != nil {
		x.shapes.count(rule.shape, change)
	}
	for _, keys := range [][]key{rule.lists, rule.marks} {
		for _, k := range keys {
			x.uses[k] += int32(change)
			if x.uses[k] == 0 {
				delete(x.uses, k)
			}
		}
	}
}

// Counts gives the number of filters of each quota. True and false filters count as SQL.
func (x *Index) Counts() (sql, correlation int) { return x.sql, x.correlation }

// DefaultRules counts the subscriptions that still have the rule that they started with, and so take every message.
func (x *Index) DefaultRules() int { return x.defaults }

// ReadsProperties is false when every rule is a true or false filter with no
// action. Subject.Properties may then be nil.
func (x *Index) ReadsProperties() bool { return x.readers > 0 }

// seekWork is the cost of finding a place in a list. It follows the number of
// rules and not the height of the tree, which depends on the order of insertion.
func (x *Index) seekWork() int64 { return 40 + 25*int64(bits.Len(uint(x.listings.Len()))) }
