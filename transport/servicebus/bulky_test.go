package servicebus

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// flood has connections ask for far more places than there are, and keep each for a second.
func flood(ctx context.Context, places bulkyPlaces, connections int) {
	for range connections {
		line := places.newLine()
		for range 100 {
			go func() {
				if leave, err := line.enter(ctx); err == nil {
					select {
					case <-time.After(time.Second):
					case <-ctx.Done():
					}
					leave()
				}
			}()
		}
	}
	synctest.Wait()
}

func TestAQuietConnectionWaitsForOneRequestOfEachGreedyOneAtMost(t *testing.T) {
	for greedy, longest := range map[int]time.Duration{2: 0, firstPlaces - 1: 0, 3 * firstPlaces: 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			places := newBulkyPlaces()
			ctx, stop := context.WithCancel(t.Context())
			flood(ctx, places, greedy)
			if running, want := len(places.first)+len(places.further), min(greedy, firstPlaces)+furtherPlaces; running != want {
				t.Errorf("%d connections run %d requests, want %d", greedy, running, want)
			}
			began := time.Now()
			leave, err := places.newLine().enter(ctx)
			if waited := time.Since(began); err != nil || waited > longest {
				t.Fatalf("beside %d greedy connections a request waited %v: %v", greedy, waited, err)
			}
			leave()
			stop()
			synctest.Wait()
			if left := len(places.first) + len(places.further); left != 0 {
				t.Errorf("%d places did not come back", left)
			}
		})
	}
}
