package fairshare

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// fill takes all that a share can get.
func fill(share *Share) {
	for share.Take(Floor) {
	}
}

func TestGreedySharesLeaveRoomForOthers(t *testing.T) {
	const limit = 64 << 20
	pool := NewPool(limit)
	shares := []*Share{pool.NewShare()}
	if fill(shares[0]); shares[0].Size() != pool.Most() {
		t.Fatalf("one share got %d bytes, and Most is %d", shares[0].Size(), pool.Most())
	}
	if shares = append(shares, pool.NewShare()); !shares[1].Take(1 << 20) {
		t.Fatal("one greedy share left no room for a batch")
	}
	for range 100 {
		shares = append(shares, pool.NewShare())
		fill(shares[len(shares)-1])
	}
	if quiet := pool.NewShare(); pool.Used() != limit || !quiet.Take(Floor) || quiet.Take(1) || quiet.TakeAnySize(1) {
		t.Fatalf("with %d of %d bytes used, a new share did not get exactly its floor", pool.Used(), limit)
	}
	other := NewPool(1)
	for _, share := range shares {
		share.MoveTo(other)
		share.Give(share.Size())
	}
	if pool.Used() != 0 || other.Used() != 0 {
		t.Fatalf("%d and %d bytes were not given back", pool.Used(), other.Used())
	}
}

func TestStalledArrivalsGiveWayOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stalledSize = 1<<20 + Floor
		pool := NewPool(8 << 20)
		var dropped []int
		for i := range 8 {
			share := pool.NewShare()
			arrival := pool.Arrive(func() {
				share.Give(stalledSize)
				dropped = append(dropped, i)
			})
			share.Take(stalledSize)
			arrival.Grow(stalledSize)
			if i == 0 {
				arrival.End()
			}
		}
		if pool.NewShare().Take(1 << 20) {
			t.Fatal("a full pool granted a batch while all its arrivals were new")
		}
		time.Sleep(Grace)
		granted := pool.NewShare().Take(1 << 20)
		synctest.Wait()
		if !granted || len(dropped) != 1 || dropped[0] != 1 || pool.Used() > pool.Limit() {
			t.Fatalf("granted: %v, dropped: %v, used: %d", granted, dropped, pool.Used())
		}
	})
}

func TestTheFloorsOfManyClientsAreBoundedTogether(t *testing.T) {
	const limit, clients, piece = 8 << 20, 4000, 1 << 10
	pool := NewPool(limit)
	var shares []*Share
	var total int64
	for range clients {
		share := pool.NewShare()
		for share.Size() < Floor && share.Take(piece) {
		}
		if share.Size() < usualLeast {
			t.Fatalf("a client got only %d bytes", share.Size())
		}
		shares, total = append(shares, share), total+share.Size()
	}
	if want := int64(limit + limit/2 + clients*usualLeast); total != want {
		t.Errorf("the clients have %d bytes together, want %d", total, want)
	}
	if needy := pool.NewShareWithLeast(20 * piece); !needy.Take(20*piece) || needy.Take(1) {
		t.Error("a share did not get exactly its least")
	}
	for _, share := range shares {
		share.Give(share.Size())
	}
	if pool.aboveFloors != 0 || pool.inFloors != 0 {
		t.Errorf("%d and %d bytes were not given back", pool.aboveFloors, pool.inFloors)
	}
}

func TestManySmallStalledArrivalsGiveWayToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(1 << 20)
		var dropped atomic.Int64
		for share := pool.NewShare(); share.Take(Floor); share = pool.NewShare() {
			pool.Arrive(func() {
				share.Give(Floor)
				dropped.Add(1)
			}).Grow(Floor)
		}
		time.Sleep(Grace)
		granted := pool.NewShare().Take(Floor)
		synctest.Wait()
		if !granted || dropped.Load() != 1 {
			t.Fatalf("granted: %v, dropped: %d", granted, dropped.Load())
		}
	})
}
