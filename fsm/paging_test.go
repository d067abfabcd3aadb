package fsm

import "testing"

func TestSkippingRowsDoesNotVisitThem(t *testing.T) {
	const count, from = 100_000, 1_000
	comparisons := 0
	rows := newTree(func(a, b int) bool {
		comparisons++
		return a < b
	})
	for row := range count {
		rows.Load(2 * row)
	}
	for _, skip := range []int{0, 1, 50_000, count - from - 1, count - from} {
		comparisons = 0
		first, visits := -1, 0
		ascendAfter(rows, 2*from-1, skip, func(row int) bool {
			first = row
			visits++
			return false
		})
		want := 2 * (from + skip)
		if from+skip >= count {
			want = -1
		}
		if first != want || visits > 1 || comparisons > 100 {
			t.Errorf("skipping %d rows found %d with %d visits and %d comparisons, want %d", skip, first, visits, comparisons, want)
		}
	}
}
