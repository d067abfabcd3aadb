package fairshare

import "testing"

// takeAll has greedy clients take from the pool until it refuses them.
func takeAll(pool *Pool) (shares []*Share, taken int64) {
	for {
		share := pool.NewShare()
		if !share.Take(1 << 20) {
			return shares, taken
		}
		shares, taken = append(shares, share), taken+1<<20
	}
}

func TestNamespacesShareOnePoolsWorthOfMemory(t *testing.T) {
	const total = 256 << 20
	ledger := new(Ledger)
	first := ledger.NewPool("incoming", total)
	_, alone := takeAll(NewPool(total))
	greedy, sum := takeAll(first)
	if sum != alone {
		t.Fatalf("the only namespace got %d bytes, and a pool of its own gives %d", sum, alone)
	}
	for i := range 20 {
		_, taken := takeAll(ledger.NewPool("incoming", total))
		if taken == 0 || i == 0 && taken < total/6 {
			t.Fatalf("namespace %d got %d bytes after the others had taken %d", i+2, taken, sum)
		}
		sum += taken
	}
	if sum > total*3/2 {
		t.Fatalf("21 namespaces took %d bytes of a total of %d", sum, total)
	}
	if _, taken := takeAll(ledger.NewPool("outgoing", total)); taken != alone {
		t.Fatalf("another kind of room has only %d bytes", taken)
	}
	for _, share := range greedy {
		share.Give(share.Size())
	}
	if _, taken := takeAll(ledger.NewPool("incoming", total)); taken < total/2 {
		t.Fatalf("after the first namespace gave all back, a new one got only %d bytes", taken)
	}
}

func TestNamespacesThatKeepTakingSettleAtEvenParts(t *testing.T) {
	const total = 1 << 30
	ledger := new(Ledger)
	parts := make([]*Part, 5)
	for i := range parts {
		parts[i] = ledger.Part("sends", total)
	}
	for range 50 {
		for _, part := range parts {
			part.Set(part.Limit())
		}
	}
	for i, part := range parts {
		if part.Used() < total/5 || part.Used() > total/4 {
			t.Errorf("part %d has %d bytes of %d", i, part.Used(), total)
		}
	}
}
