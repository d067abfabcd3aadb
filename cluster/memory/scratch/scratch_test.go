package scratch

import (
	"bytes"
	"math/rand/v2"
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

func TestAppendGivesWhatTheBuiltinDoes(t *testing.T) {
	data := make([]byte, 3<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, cut := range []int{0, 1, 1<<20 - 1, 1 << 20, 1<<20 + 1, len(data)} {
		if !bytes.Equal(Append(Append(nil, data[:cut]), data[cut:]), data) {
			t.Errorf("the bytes differ when they are cut at %d", cut)
		}
	}
}
