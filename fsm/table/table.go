// Package table is an ordered, copy-on-write map for runs of rising numbers.
//
// A queue grows at its tail and shrinks at its head. A B-tree splits its nodes
// in the middle and so leaves such a run half empty, which doubles the memory
// of a backlog. A Table starts a new page instead, and keeps the old one full.
// In a large table of plain numbers it also packs that page, to a few bytes a row.
//
// A Table is not safe for concurrent writes. Its Clone may be read from another
// goroutine while the original changes. Do not change a Table while ranging over it.
package table

import (
	"iter"
	"slices"
)

// Pages stand on shelves, so that a new page moves only its shelf's. The subscriptions of a topic
// all need one at the same moment, and in a single list each would move the pages of the whole backlog.
const shelfPages = 128

// packAbove is the size from which a table packs its full pages. The rows of a smaller one mostly leave too soon to repay it.
const packAbove = 16 * pageRows

// Key orders rows by Run, then Number.
type Key struct{ Run, Number uint64 }

func (k Key) less(other Key) bool {
	return k.Run < other.Run || k.Run == other.Run && k.Number < other.Number
}

// Row is one entry. The key comes last, because Go pads a struct that ends in an empty field.
type Row[V any] struct {
	Value V
	Key   Key
}

// Table maps keys to values in order. The zero Table is empty and ready.
type Table[V any] struct {
	// shelves are never empty.
	shelves    [][]page[V]
	length     int
	generation uint64
	// spare is the array of a full page that is gone, or nil.
	spare []Row[V]
}

// Len is the number of rows.
func (t *Table[V]) Len() int { return t.length }

// Clone returns a frozen copy for reading, at the cost of a few bytes a page.
func (t *Table[V]) Clone() Table[V] {
	t.generation++
	shelves := make([][]page[V], len(t.shelves))
	for i, shelf := range t.shelves {
		shelves[i] = slices.Clone(shelf)
	}
	return Table[V]{shelves: shelves, length: t.length}
}

// place is that of a row.
type place struct{ shelf, page, row int }

func (t *Table[V]) page(at place) *page[V] { return &t.shelves[at.shelf][at.page] }

// locate finds where key is, or would be inserted.
func (t *Table[V]) locate(key Key) (at place, found bool) {
	if len(t.shelves) == 0 {
		return at, false
	}
	// The searches are written out, since a function for the comparison would slow every use of a table.
	for high := len(t.shelves); high-at.shelf > 1; {
		if middle := (at.shelf + high) / 2; key.less(t.shelves[middle][0].floor) {
			high = middle
		} else {
			at.shelf = middle
		}
	}
	pages := t.shelves[at.shelf]
	for high := len(pages); high-at.page > 1; {
		if middle := (at.page + high) / 2; key.less(pages[middle].floor) {
			high = middle
		} else {
			at.page = middle
		}
	}
	at.row, found = pages[at.page].search(key)
	return at, found
}

// nextPage is the start of the page that follows. After the last, its shelf is one that does not exist.
func (t *Table[V]) nextPage(at place) place {
	if at.page+1 < len(t.shelves[at.shelf]) {
		return place{shelf: at.shelf, page: at.page + 1}
	}
	return place{shelf: at.shelf + 1}
}

// Get looks a key up.
func (t *Table[V]) Get(key Key) (value V, found bool) {
	at, found := t.locate(key)
	if found {
		value = t.page(at).row(at.row).Value
	}
	return value, found
}

// First returns the first row of from's run at or after from.
func (t *Table[V]) First(from Key) (row Row[V], found bool) {
	for at, _ := t.locate(from); at.shelf < len(t.shelves); at = t.nextPage(at) {
		if rowAt, exists := t.page(at).next(at.row); exists {
			row = t.page(at).row(rowAt)
			return row, row.Key.Run == from.Run
		}
	}
	return row, false
}

// From ranges over all rows at or after from, across runs.
func (t *Table[V]) From(from Key) iter.Seq[Row[V]] {
	return func(yield func(Row[V]) bool) {
		for at, _ := t.locate(from); at.shelf < len(t.shelves); at = t.nextPage(at) {
			p := t.page(at)
			for rowAt, more := p.next(at.row); more; rowAt, more = p.next(rowAt + 1) {
				if !yield(p.row(rowAt)) {
					return
				}
			}
		}
	}
}

// Set adds a row, or replaces one and reports that.
func (t *Table[V]) Set(key Key, value V) (replaced bool) {
	if len(t.shelves) == 0 {
		t.shelves = append(t.shelves, []page[V]{t.newPage(key, nil, 0)})
	}
	at, found := t.locate(key)
	wasPacked := t.page(at).packed != nil
	if wasPacked {
		t.unpack(t.page(at))
		at.row, found = t.page(at).search(key)
	}
	if !found && len(t.page(at).rows) == pageRows {
		cut := pageRows / 2
		// A row that keeps coming and going behind a full page would otherwise have it packed again each time.
		if !wasPacked && t.isTail(at, key) {
			cut = at.row
		}
		t.split(at, cut, key)
		at, _ = t.locate(key)
	}
	p := t.page(at)
	if p.generation != t.generation || !found && len(p.rows) == cap(p.rows) {
		t.resize(p, 2*len(p.rows))
	}
	if found {
		p.rows[at.row].Value = value
		return true
	}
	p.rows = slices.Insert(p.rows, at.row, Row[V]{value, key})
	t.length++
	return false
}

// isTail reports whether key, which belongs in a full page, is added to the end of its run or of the table.
func (t *Table[V]) isTail(at place, key Key) bool {
	_, runGoesOn := t.First(key)
	endsRun := at.row > 0 && t.page(at).rows[at.row-1].Key.Run == key.Run && !runGoesOn
	return endsRun || at.row == pageRows && t.nextPage(at).shelf == len(t.shelves)
}

// split makes room for key by moving the rows of a full page, from cut on, to a new one.
func (t *Table[V]) split(at place, cut int, key Key) {
	left := t.page(at)
	if cut == pageRows {
		if t.length > packAbove && packable[V]() {
			t.pack(left)
		}
		t.insertAfter(at, t.newPage(key, nil, pageRows))
		return
	}
	right := t.newPage(left.rows[cut].Key, left.rows[cut:], 2*(pageRows-cut))
	if left.generation == t.generation {
		clear(left.rows[cut:])
	}
	left.rows = left.rows[:cut]
	t.resize(left, 2*cut)
	t.insertAfter(at, right)
}

// insertAfter adds a page behind another, and halves a shelf that it overfills.
func (t *Table[V]) insertAfter(at place, p page[V]) {
	shelf := slices.Insert(t.shelves[at.shelf], at.page+1, p)
	t.shelves[at.shelf] = shelf
	if len(shelf) > shelfPages {
		t.shelves[at.shelf] = slices.Clone(shelf[:shelfPages/2])
		t.shelves = slices.Insert(t.shelves, at.shelf+1, slices.Clone(shelf[shelfPages/2:]))
	}
}

func (t *Table[V]) removePage(at place) {
	t.shelves[at.shelf] = slices.Delete(t.shelves[at.shelf], at.page, at.page+1)
	if len(t.shelves[at.shelf]) == 0 {
		t.shelves = slices.Delete(t.shelves, at.shelf, at.shelf+1)
	}
}

// Delete removes a row, if present, and returns its value.
func (t *Table[V]) Delete(key Key) (value V, found bool) {
	at, found := t.locate(key)
	if !found {
		return value, false
	}
	p := t.page(at)
	value = p.row(at.row).Value
	t.length--
	if len(p.rows) == 1 {
		t.removePage(at)
	} else {
		t.remove(p, at.row)
	}
	return value, true
}
