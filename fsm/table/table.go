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

const pageRows = 256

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
	pages      []page[V]
	length     int
	generation uint64
}

// Len is the number of rows.
func (t *Table[V]) Len() int { return t.length }

// Clone returns a frozen copy for reading, at the cost of a few bytes a page.
func (t *Table[V]) Clone() Table[V] {
	t.generation++
	return Table[V]{pages: slices.Clone(t.pages), length: t.length}
}

// locate finds where key is, or would be inserted.
func (t *Table[V]) locate(key Key) (pageAt, rowAt int, found bool) {
	if len(t.pages) == 0 {
		return 0, 0, false
	}
	low, high := 1, len(t.pages)
	for low < high {
		if middle := (low + high) / 2; key.less(t.pages[middle].floor) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	pageAt = low - 1
	rows := t.pages[pageAt].rows
	low, high = 0, len(rows)
	for low < high {
		if middle := (low + high) / 2; rows[middle].Key.less(key) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return pageAt, low, low < len(rows) && rows[low].Key == key
}

// Get looks a key up.
func (t *Table[V]) Get(key Key) (value V, found bool) {
	pageAt, rowAt, found := t.locate(key)
	if found {
		value = t.pages[pageAt].rows[rowAt].Value
	}
	return value, found
}

// First returns the first row of from's run at or after from.
func (t *Table[V]) First(from Key) (row Row[V], found bool) {
	pageAt, rowAt, _ := t.locate(from)
	for ; pageAt < len(t.pages); pageAt, rowAt = pageAt+1, 0 {
		if rows := t.pages[pageAt].rows; rowAt < len(rows) {
			return rows[rowAt], rows[rowAt].Key.Run == from.Run
		}
	}
	return row, false
}

// From ranges over all rows at or after from, across runs.
func (t *Table[V]) From(from Key) iter.Seq[Row[V]] {
	return func(yield func(Row[V]) bool) {
		pageAt, rowAt, _ := t.locate(from)
		for ; pageAt < len(t.pages); pageAt, rowAt = pageAt+1, 0 {
			for _, row := range t.pages[pageAt].rows[rowAt:] {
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
	if len(t.pages) == 0 {
		t.pages = append(t.pages, t.newPage(key, nil, 0))
	}
	pageAt, rowAt, found := t.locate(key)
	if !found && len(t.pages[pageAt].rows) == pageRows {
		t.split(pageAt, rowAt, key)
		pageAt, rowAt, _ = t.locate(key)
	}
	p := &t.pages[pageAt]
	if p.generation != t.generation || !found && len(p.rows) == cap(p.rows) {
		*p = t.newPage(p.floor, p.rows, 2*len(p.rows))
	}
	if found {
		p.rows[rowAt].Value = value
		return true
	}
	p.rows = slices.Insert(p.rows, rowAt, Row[V]{key, value})
	t.length++
	return false
}

// split makes room for key, which belongs at rowAt of a full page.
func (t *Table[V]) split(pageAt, rowAt int, key Key) {
	left := t.pages[pageAt]
	_, runGoesOn := t.First(key)
	cut := pageRows / 2
	if rowAt > 0 && left.rows[rowAt-1].Key.Run == key.Run && !runGoesOn {
		cut = rowAt
	}
	if cut == pageRows {
		t.pages = slices.Insert(t.pages, pageAt+1, t.newPage(key, nil, pageRows))
		return
	}
	t.pages[pageAt] = t.newPage(left.floor, left.rows[:cut], 2*cut)
	t.pages = slices.Insert(t.pages, pageAt+1, t.newPage(left.rows[cut].Key, left.rows[cut:], 2*(pageRows-cut)))
}

// removePage moves the pages on the shorter side, since a backlog loses its first.
func (t *Table[V]) removePage(pageAt int) {
	if pageAt >= len(t.pages)/2 {
		t.pages = slices.Delete(t.pages, pageAt, pageAt+1)
		return
	}
	copy(t.pages[1:], t.pages[:pageAt])
	t.pages[0], t.pages = page[V]{}, t.pages[1:]
}

// Delete removes a row, if present, and returns its value.
func (t *Table[V]) Delete(key Key) (value V, found bool) {
	pageAt, rowAt, found := t.locate(key)
	if !found {
		return value, false
	}
	p := &t.pages[pageAt]
	value = p.rows[rowAt].Value
	t.length--
	switch {
	case len(p.rows) == 1:
		t.removePage(pageAt)
		return value, true
	case rowAt == 0:
		p.rows = p.rows[1:]
	default:
		if p.generation != t.generation {
			*p = t.newPage(p.floor, p.rows, len(p.rows))
		}
		p.rows = slices.Delete(p.rows, rowAt, rowAt+1)
	}
	// A page that stayed nearly empty would make a row cost many times its size.
	if p.allocated > 16 && len(p.rows) <= p.allocated/4 {
		*p = t.newPage(p.floor, p.rows, 2*len(p.rows))
	}
	return value, true
}
