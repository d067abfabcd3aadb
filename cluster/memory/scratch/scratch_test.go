package scratch

import (
	"sync"
	"testing"
)

func TestEachPoolHasOneCapacityThatWastesLittle(t *testing.T) {
	capacities := map[*sync.Pool]int{}
	for size := 0; size < 1<<(mostBits+1); size += 1 + size/4096 {
		pool, capacity := poolFor(size)
		if capacity < size || capacity > size+size/8 {
			t.Fatalf("%d bytes get a capacity of %d", size, capacity)
		}
		if back, _ := poolFor(capacity); back != pool {
			t.Fatalf("a buffer for %d bytes goes back to another pool", size)
		}
		if known, found := capacities[pool]; pool != nil && found && known != capacity {
			t.Fatalf("one pool has capacities of %d and %d", known, capacity)
		}
		capacities[pool] = capacity
	}
}

func TestGetIsEmptyAndLargeEnoughWhateverWasPut(t *testing.T) {
	for size := 4000; size < 4700; size++ {
		Put(make([]byte, size))
		if buffer := Get(size + 1); len(buffer) != 0 || cap(buffer) <= size {
			t.Fatalf("Get(%d) has length %d and capacity %d", size+1, len(buffer), cap(buffer))
		}
	}
}
