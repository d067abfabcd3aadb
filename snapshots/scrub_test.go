package snapshots

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func TestASlowScrubHoldsNoSnapshotAndGoesOnInTheNext(t *testing.T) {
	d := newDisk(t)
	d.churn(rand.New(rand.NewPCG(1, 0)), 50)
	d.snapshot(1)
	first := d.glob("snapshots/*")[0]
	// The snapshots are made outside the bubble, since Pebble's goroutines are not in it.
	resting, replaced := make(chan struct{}), make(chan string)
	go func() {
		<-resting
		d.snapshot(2)
		if left := d.glob("snapshots/*"); len(left) != 1 || left[0] == first {
			t.Errorf("snapshots while the scrub rests: %v", left)
		}
		table := d.glob("snapshots/*/bodies/*.sst")[0]
		flipMiddle(t, table)
		replaced <- table
	}()
	synctest.Test(t, func(t *testing.T) {
		outcome := make(chan error)
		go func() { outcome <- d.store.ScrubAt(context.Background(), 1) }()
		synctest.Wait()
		close(resting)
		table := <-replaced
		expectDamage(t, <-outcome, table)
	})
}

func TestAScrubKeepsToItsPace(t *testing.T) {
	d := newDisk(t)
	d.churn(rand.New(rand.NewPCG(1, 0)), 50)
	d.snapshot(1)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := d.store.ScrubAt(ctx, 100); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a minute at 100 bytes a second gave %v", err)
		}
	})
}
