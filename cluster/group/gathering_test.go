package group

import (
	"testing"
	"time"
)

func TestAnEntryWaitsBrieflyForTheCommandsThatAnswerACommit(t *testing.T) {
	const us = time.Microsecond
	applied := time.Now()
	for name, each := range map[string]struct {
		last        commit
		queued      queueSize
		after, left time.Duration
	}{
		"one of three has come":          {commit{commands: 3, took: 500 * us}, queueSize{100, 1}, 100 * us, 400 * us},
		"all have come":                  {commit{commands: 3, took: 500 * us}, queueSize{300, 3}, 100 * us, 0},
		"a lone client":                  {commit{commands: 1, took: 500 * us}, queueSize{100, 1}, 100 * us, 0},
		"the log was quiet":              {commit{commands: 3, took: 500 * us}, queueSize{100, 1}, 600 * us, 0},
		"nothing but a deadline is due":  {commit{commands: 3, took: 500 * us}, queueSize{}, 0, 0},
		"enough bytes for an entry":      {commit{commands: 3, took: 500 * us}, queueSize{overlapBytes, 1}, 0, 0},
		"enough commands for an entry":   {commit{commands: 2 * entryCommands, took: 500 * us}, queueSize{100, entryCommands}, 0, 0},
		"the last commit took very long": {commit{commands: 3, took: time.Minute}, queueSize{100, 1}, 0, longestGathering},
	} {
		var gather gathering
		gather.begin(each.last, 0, applied)
		gather.begin(each.last, 0, applied)
		if left := gather.left(each.queued, applied.Add(each.after)); left != each.left {
			t.Errorf("%s: it waits for %v, not %v", name, left, each.left)
		}
	}
}

func TestCommandsThatMissedAnEntryWaitForThoseThatAnswerIt(t *testing.T) {
	applied := time.Now()
	var gather gathering
	gather.begin(commit{commands: 3, took: time.Millisecond}, 5, applied)
	gather.begin(commit{commands: 5, took: time.Millisecond}, 3, applied)
	if gather.left(queueSize{300, 3}, applied) == 0 || gather.left(queueSize{800, 8}, applied) != 0 {
		t.Error("two halves of the clients would go on taking turns")
	}
}

func TestALoneClientDoesNotWaitAfterAStepOfSeveralCommands(t *testing.T) {
	applied := time.Now()
	var gather gathering
	gather.begin(commit{commands: 1, took: time.Millisecond}, 0, applied)
	gather.begin(commit{commands: 2, took: time.Millisecond}, 0, applied)
	if left := gather.left(queueSize{100, 1}, applied); left != 0 {
		t.Errorf("it waits for %v", left)
	}
}
