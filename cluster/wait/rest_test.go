package wait

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestALoopRestsWhileNothingHappensAndRunsAtOnceWhenStirred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rest := new(Rest)
		var runs atomic.Int32
		go func() {
			for rest.Beat(t.Context(), Tick) {
				runs.Add(1)
			}
		}()
		expectRuns := func(when string, ticks int, eachTick func(), want int32) {
			t.Helper()
			before := runs.Load()
			for range ticks {
				time.Sleep(Tick)
				synctest.Wait()
				eachTick()
			}
			synctest.Wait()
			if got := runs.Load() - before; got != want {
				t.Fatalf("%s the loop ran %d times, not %d", when, got, want)
			}
		}
		expectRuns("in a busy minute", 240, rest.Stir, 240)
		expectRuns("while it settled", settleTicks+1, rest.NoteQuiet, settleTicks+1)
		expectRuns("in a quiet minute", 240, rest.NoteQuiet, 240/roundTicks)
		expectRuns("when stirred", 1, rest.Stir, 1)
		expectRuns("after that", 4, rest.NoteQuiet, 4)
	})
}
