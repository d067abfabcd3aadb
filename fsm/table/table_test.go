package table

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func sortedRows(model map[Key]int) (rows []Row[int]) {
	for _, key := range slices.SortedFunc(maps.Keys(model), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Run, b.Run), cmp.Compare(a.Number, b.Number))
	}) {
		rows = append(rows, Row[int]{key, model[key]})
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
			if step%700 == 0 {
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
