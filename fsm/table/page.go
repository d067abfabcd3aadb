package table

import "slices"

const pageRows = 256

// page is a few neighbouring rows. They are in rows, or else in packed.
type page[V any] struct {
	// floor is at most the first key, and above every key of the page before.
	floor  Key
	rows   []Row[V]
	packed *packedRows
	// allocated is the size of the array behind rows, whose head may have been sliced off.
	allocated int
	// generation tells whether a clone shares the array, or packed.
	generation uint64
}

func newPage[V any](generation uint64, floor Key, rows []Row[V], room int) page[V] {
	room = min(max(room, 8), pageRows)
	return page[V]{floor: floor, rows: append(make([]Row[V], 0, room), rows...), allocated: room, generation: generation}
}

// search finds where key is, or would be inserted.
func (p *page[V]) search(key Key) (rowAt int, found bool) {
	if p.packed != nil {
		return p.packed.search(key)
	}
	for high := len(p.rows); rowAt < high; {
		if middle := (rowAt + high) / 2; p.rows[middle].Key.less(key) {
			rowAt = middle + 1
		} else {
			high = middle
		}
	}
	return rowAt, rowAt < len(p.rows) && p.rows[rowAt].Key == key
}

// next is the first position at or after rowAt that has a row.
func (p *page[V]) next(rowAt int) (int, bool) {
	if p.packed == nil {
		return rowAt, rowAt < len(p.rows)
	}
	rowAt = p.packed.nextLive(rowAt)
	return rowAt, rowAt < pageRows
}

func (p *page[V]) row(rowAt int) Row[V] {
	if p.packed == nil {
		return p.rows[rowAt]
	}
	var row [1]Row[V]
	p.packed.read(rowAt, wordsOf(row[:]))
	return row[0]
}

// pack is for a full page. It returns an empty one to follow it, which takes over the array unless a clone shares that.
func (p *page[V]) pack(generation uint64, nextFloor Key) page[V] {
	next := *p
	*p = page[V]{floor: p.floor, packed: pack(wordsOf(p.rows)), generation: generation}
	next.floor, next.rows = nextFloor, next.rows[:0]
	if next.generation != generation {
		return newPage[V](generation, nextFloor, nil, pageRows)
	}
	return next
}

// unpack leaves room for one more row, unless the page is full.
func (p *page[V]) unpack(generation uint64) {
	loose := newPage[V](generation, p.floor, nil, p.packed.count+1)
	for rowAt, more := p.next(0); more; rowAt, more = p.next(rowAt + 1) {
		loose.rows = append(loose.rows, p.row(rowAt))
	}
	*p = loose
}

// remove deletes a row that is not the page's only one. A page that stayed
// nearly empty would make a row cost many times its size, so it shrinks.
func (p *page[V]) remove(generation uint64, rowAt int) {
	if p.packed != nil {
		p.removePacked(generation, rowAt)
		return
	}
	if rowAt == 0 {
		p.rows = p.rows[1:]
	} else {
		if p.generation != generation {
			*p = newPage(generation, p.floor, p.rows, len(p.rows))
		}
		p.rows = slices.Delete(p.rows, rowAt, rowAt+1)
	}
	if p.allocated > 16 && len(p.rows) <= p.allocated/4 {
		*p = newPage(generation, p.floor, p.rows, 2*len(p.rows))
	}
}

func (p *page[V]) removePacked(generation uint64, rowAt int) {
	if p.generation != generation {
		p.packed, p.generation = new(*p.packed), generation
	}
	p.packed.remove(rowAt)
	if p.packed.count <= pageRows/4 {
		p.unpack(generation)
	}
}
