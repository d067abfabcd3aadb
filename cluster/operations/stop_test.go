package operations

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestASecondQuestionDoesNotWithdrawAnAllowedStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &stopper{draining: func() bool { return false }}
		s.noteQuestion()
		s.noteVerdict(true)
		time.Sleep(stopIntentLasts / 2)
		s.noteQuestion()
		s.noteVerdict(false)
		if !s.intent().Leaving {
			t.Fatal("the others count on a node that was told that it may stop")
		}
		time.Sleep(stopIntentLasts / 2)
		if intent := s.intent(); intent.Leaving || !intent.Asked {
			t.Fatalf("the node should only be waiting by now: %+v", intent)
		}
	})
}
