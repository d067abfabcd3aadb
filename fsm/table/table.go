// Package table is an ordered, copy-on-write map for runs of rising numbers.
//
// A queue grows at its tail and shrinks at its head. A B-tree splits its nodes
// in the middle and so leaves such a run half empty, which doubles the memory
// of a backlog. A Table starts a new page instead, and keeps the old one full.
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
const pageRows, shelfPages = 256, 128

// Key orders rows by Run, then Number.
type Key struct{ Run, Number uint64 }

func (k Key) less(other Key) bool {
	return k.Run < other.Run || k.Run == other.Run && k.Number < other.Number
}

// Row is one entry.
type Row[V any] struct {
	Key   Key
	Value V
}

type page[V any] struct {
	// floor is at most the first key, and above every key of the page before.
	floor Key
	rows  []Row[V]
	// allocated is the size of the array behind rows, whose head may have been sliced off.
	allocated int
	// generation tells whether a clone shares the array.
	generation uint64
}

// Table maps keys to values in order. The zero Table is empty and ready.
type Table[V any] struct {
	// shelves are never empty.
	shelves    [][]page[V]
	length     int
	generation uint64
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
	// The three searches are written out, since a function for the comparison would slow every use of a table.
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
	rows := pages[at.page].rows
	for high := len(rows); at.row < high; {
		if middle := (at.row + high) / 2; rows[middle].Key.less(key) {
			at.row = middle + 1
		} else {
			high = middle
		}
	}
	return at, at.row < len(rows) && rows[at.row].Key == key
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
		value = t.page(at).rows[at.row].Value
	}
	return value, found
}

// First returns the first row of from's run at or after from.
func (t *Table[V]) First(from Key) (row Row[V], found bool) {
	for at, _ := t.locate(from); at.shelf < len(t.shelves); at = t.nextPage(at) {
		if rows := t.page(at).rows; at.row < len(rows) {
			return rows[at.row], rows[at.row].Key.Run == from.Run
		}
	}
	return row, false
}

// From ranges over all rows at or after from, across runs.
func (t *Table[V]) From(from Key) iter.Seq[Row[V]] {
	return func(yield func(Row[V]) bool) {
		for at, _ := t.locate(from); at.shelf < len(t.shelves); at = t.nextPage(at) {
			for _, row := range t.page(at).rows[at.row:] {
				if !yield(row) {
					return
				}
			}
		}
	}
}

func (t *Table[V]) newPage(floor Key, rows []Row[V], room int) page[V] {
	room = min(max(room, 8), pageRows)
	return page[V]{floor, append(make([]Row[V], 0, room), rows...), room, t.generation}
}

// Set adds a row, or replaces one and reports that.
func (t *Table[V]) Set(key Key, value V) (replaced bool) {
	if len(t.shelves) == 0 {
		t.shelves = append(t.shelves, []page[V]{t.newPage(key, nil, 0)})
	}
	at, found := t.locate(key)
	if !found && len(t.page(at).rows) == pageRows {
		t.split(at, key)
		at, _ = t.locate(key)
	}
	p := t.page(at)
	if p.generation != t.generation || !found && len(p.rows) == cap(p.rows) {
		*p = t.newPage(p.floor, p.rows, 2*len(p.rows))
	}
	if found {
		p.rows[at.row].Value = value
		return true
	}
	p.rows = slices.Insert(p.rows, at.row, Row[V]{key, value})
	t.length++
	return false
}

// split makes room for key, which belongs in a full page.
func (t *Table[V]) split(at place, key Key) {
	left := *t.page(at)
	_, runGoesOn := t.First(key)
	cut := pageRows / 2
	if at.row > 0 && left.rows[at.row-1].Key.Run == key.Run && !runGoesOn {
		cut = at.row
	}
	if cut == pageRows {
		t.insertAfter(at, t.newPage(key, nil, pageRows))
		return
	}
	*t.page(at) = t.newPage(left.floor, left.rows[:cut], 2*cut)
	t.insertAfter(at, t.newPage(left.rows[cut].Key, left.rows[cut:], 2*(pageRows-cut)))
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
	value = p.rows[at.row].Value
	t.length--
	switch {
	case len(p.rows) == 1:
		t.removePage(at)
		return value, true
	case at.row == 0:
		p.rows = p.rows[1:]
	default:
		if p.generation != t.generation {
			*p = t.newPage(p.floor, p.rows, len(p.rows))
		}
		p.rows = slices.Delete(p.rows, at.row, at.row+1)
	}
	// A page that stayed nearly empty would make a row cost many times its size.
	if p.allocated > 16 && len(p.rows) <= p.allocated/4 {
		*p = t.newPage(p.floor, p.rows, 2*len(p.rows))
	}
	return value, true
}
