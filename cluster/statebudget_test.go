package cluster

import "testing"

func TestNamespacesThatRunAwayLeaveMemoryForANewOne(t *testing.T) {
	const total = 300 << 20
	var held int64
	for runaway := range 20 {
		held += stateBudget(total, held)
		if runaway == 0 && (held < total*2/3 || stateBudget(total, held) < total/8) {
			t.Fatalf("the first took %d bytes, and leaves a budget of %d", held, stateBudget(total, held))
		}
	}
	if held > total+total/100 || stateBudget(total, held) < 100<<10 {
		t.Fatalf("twenty hold %d bytes of %d, and leave a budget of %d", held, total, stateBudget(total, held))
	}
}

func TestAnIdleNamespaceSeldomListsANewBudget(t *testing.T) {
	const total, used = 300 << 20, 4 << 10
	for growing, most := range map[bool]int{false: 2, true: 30} {
		listed, entries := stateBudget(total, 0), 0
		for others := int64(0); others < total*3/4; others += 1 << 20 {
			if budget := stateBudget(total, others); isWorthListing(listed, budget, used, growing) {
				listed, entries = budget, entries+1
			}
		}
		if entries == 0 || entries > most {
			t.Errorf("while another namespace filled the node, one with growing=%v wrote %d entries", growing, entries)
		}
	}
}
