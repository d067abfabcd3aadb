package table

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func sortedRows(model map[Key]int) (rows []Row[int]) {
	for _, key := range slices.SortedFunc(maps.Keys(model), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Run, b.Run), cmp.Compare(a.Number, b.Number))
	}) {
		rows = append(rows, Row[int]{model[key], key})
	}
	return rows
}

func TestATableIsAnOrderedMapAndItsClonesStandStill(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table Table[int]
		model, tails := map[Key]int{}, [4]uint64{}
		var clones []Table[int]
		var cloned [][]Row[int]
		// Half of the tables start large enough to pack their pages, and with values of every width.
		for i := range int(seed%2) * 3 * packAbove {
			run := uint64(i % 4)
			tails[run]++
			key, value := Key{run, tails[run]}, int(random.Uint64()>>(i/1024*8%64))
			table.Set(key, value)
			model[key] = value
		}
		for step := range 12_000 {
			run := random.Uint64N(4)
			key := Key{run, random.Uint64N(tails[run] + 1)}
			switch roll := random.IntN(10) + step/3000%2*4; {
			case roll < 6:
				tails[run]++
				key.Number = tails[run]
				fallthrough
			case roll < 7:
				table.Set(key, step)
				model[key] = step
			default:
				if head, found := table.First(Key{Run: run}); found && roll%2 == 0 {
					key = head.Key
				}
				want, present := model[key]
				if got, found := table.Delete(key); got != want || found != present {
					t.Fatalf("seed %d: Delete(%v) = %d, %t", seed, key, got, found)
				}
				delete(model, key)
			}
			if got, _ := table.Get(key); got != model[key] || table.Len() != len(model) {
				t.Fatalf("seed %d: Get(%v) = %d with %d rows", seed, key, got, table.Len())
			}
			if step%1400 == 0 {
				clones, cloned = append(clones, table.Clone()), append(cloned, sortedRows(model))
			}
		}
		for i, clone := range append(clones, table) {
			if !slices.Equal(slices.Collect(clone.From(Key{})), append(cloned, sortedRows(model))[i]) {
				t.Fatalf("seed %d: clone %d has other rows", seed, i)
			}
		}
	}
}

func TestRunsThatGrowSideBySideFillTheirPages(t *testing.T) {
	const runs, rowsEach = 5, 20 * pageRows
	var table Table[int]
	for number := range uint64(rowsEach) {
		for run := range uint64(runs) {
			table.Set(Key{run, number}, 0)
		}
	}
	if pages, most := len(slices.Concat(table.shelves...)), runs*(rowsEach/pageRows+2); pages > most {
		t.Errorf("%d pages, where %d would do", pages, most)
	}
}

func TestALargeTableKeepsItsShelvesShortAndItsRowsInOrder(t *testing.T) {
	const runs, rowsEach = 100, 5 * pageRows
	var table Table[uint64]
	for number := range uint64(rowsEach) {
		for run := range uint64(runs) {
			table.Set(Key{run, number}, run*rowsEach+number)
		}
	}
	if len(table.shelves) < 4 || slices.ContainsFunc(table.shelves, func(shelf []page[uint64]) bool { return len(shelf) > shelfPages }) {
		t.Fatalf("there are %d shelves, or one is too long", len(table.shelves))
	}
	clone := table.Clone()
	for _, run := range rand.New(rand.NewPCG(1, 0)).Perm(runs) {
		for number := range uint64(rowsEach) {
			row, found := table.First(Key{Run: uint64(run)})
			if value, _ := table.Delete(row.Key); !found || value != uint64(run)*rowsEach+number {
				t.Fatalf("row %d of run %d is %v", number, run, row)
			}
		}
	}
	var next uint64
	for row := range clone.From(Key{}) {
		if row.Value == next {
			next++
		}
	}
	if next != runs*rowsEach || len(table.shelves) != 0 {
		t.Errorf("the clone has %d rows in order, and the empty table %d shelves", next, len(table.shelves))
	}
}

func TestABacklogTakesAFewBytesARow(t *testing.T) {
	type message struct {
		blob, enqueuedAt int64
		size, deliveries uint32
	}
	const rows = 400 * pageRows
	var table Table[message]
	at := func(i int) (Key, message) {
		return Key{7, uint64(i)}, message{int64(3 * i), 1_800_000_000_000 + int64(i/50), uint32(1000 + i%90), 0}
	}
	for i := range rows {
		table.Set(at(i))
	}
	bytes := 0
	for _, p := range slices.Concat(table.shelves...) {
		bytes += int(unsafe.Sizeof(p)) + len(p.array)*int(unsafe.Sizeof(Row[message]{}))
		if p.packed != nil {
			bytes += int(unsafe.Sizeof(*p.packed)) + len(p.packed.data) + len(p.packed.columns)*int(unsafe.Sizeof(column{}))
		}
	}
	if bytes > 9*rows {
		t.Errorf("a row takes %.1f bytes", float64(bytes)/rows)
	}
	for i := range rows {
		key, want := at(i)
		if got, _ := table.Delete(key); got != want {
			t.Fatalf("row %d is %v", i, got)
		}
	}
	if len(table.shelves) > 0 {
		t.Errorf("%d shelves are left", len(table.shelves))
	}
}

func TestRowsWithPointersAreNeverPacked(t *testing.T) {
	type nested struct {
		Number int
		Inner  struct{ Text string }
	}
	if packable[*int]() || packable[any]() || packable[[]int]() || packable[nested]() || packable[uintptr]() {
		t.Error("a pointer would be hidden from the collector")
	}
}
