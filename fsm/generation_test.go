package fsm

import (
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// inSmallSteps makes a few hundred rows take many entries.
const inSmallSteps = 6

func TestNoNodeRegistersUntilANewGenerationIsWhole(t *testing.T) {
	b := newBulk(t)
	locked, _ := b.lockAll(1000, message.Properties{})
	sessions := b.holdSessions(200)
	b.createMany(200)
	last := b.create("last", nil)
	source := b.create("source", func(s *model.Settings) { s.ForwardTo = "last" })
	later := message.Properties{ScheduledAt: start + 1}
	b.do(start, sendOf(last, 1, later), sendOf(source, 1, later))
	b.budgetShift = inSmallSteps

	effects, entries := b.apply(b.index+1, 1, SealEntry(start, encodeBatch(0, 0, &NewGeneration{Generation: 2}, &NewGeneration{Generation: 3}, &Register{Node: "n2"}))), 1
	for ; len(effects.Registered) == 0 && entries < 10_000; entries++ {
		effects = b.apply(b.index+1, 1, SealEntry(start+1))
	}
	if entries < 10 || len(b.Leases()) != 1 {
		t.Fatalf("after %d entries the leases are %v", entries, b.Leases())
	}
	if counts := b.entities[locked.Entity].counts[model.Main]; counts.Ready != 1000 || b.entities[sessions].sessions != 0 {
		t.Errorf("the node finds %+v, and %d sessions", counts, b.entities[sessions].sessions)
	}
	b.settleDown(1, start+1)
	b.audit()
	// The scheduled message and the forwarded one fell due meanwhile, and must not have numbers that the lost log may have used.
	first, _ := b.ready.First(b.entities[last].queues[model.Main].key(0))
	if ready := b.entities[last].counts[model.Main].Ready; ready != 2 || first.Key.Number <= 2*sequenceJump {
		t.Errorf("%d messages arrived, the first as number %d", ready, first.Key.Number)
	}
}

func TestNothingIsDeletedAsIdleWhileTimersResume(t *testing.T) {
	b := newBulk(t)
	b.createMany(500)
	queue := b.create("last", func(s *model.Settings) { s.AutoDeleteOnIdle = message.Hour })
	b.apply(b.index+1, 1, SealEntry(start, encodeBatch(0, 0, &NewGeneration{Generation: 2, PauseTimers: true})))
	b.settleDown(1, start)
	b.budgetShift = inSmallSteps

	// Its check for idleness is long overdue, and it wakes for that before the walk has come to it.
	now := start.Add(2 * message.Day)
	b.apply(b.index+1, 1, SealEntry(now, encodeBatch(0, 0, &ResumeTimers{})))
	b.rewake(b.entities[queue])
	if entries := b.settleDown(1, now); entries < 10 || b.topLevelCount != 501 {
		t.Fatalf("after %d entries there are %d queues", entries, b.topLevelCount)
	}
	if b.settleDown(1, now.Add(message.Day)); b.topLevelCount != 0 {
		t.Fatalf("%d queues outlast their idle time", b.topLevelCount)
	}
}

func TestDeadlinesAreReportedInTheTimeAfterARewind(t *testing.T) {
	b := newBulk(t)
	queue, tokens := b.lockAll(1, message.Properties{})
	b.holdSessions(1)
	b.createMany(1)
	now := start.Add(-message.Hour)
	b.do(start, &RewindTime{now})
	want := now.Add(message.Minute)

	locked, _ := b.LockedUntil(queue, tokens[0])
	session, _ := b.HeldSession(b.epoch, 10)
	renewals := b.do(now, &RenewLocks{queue, tokens}, &RenewSession{10}).Outcomes
	deadline, _ := b.NextDeadline()
	for i, got := range []any{locked, session.LockedUntil, renewals[0].Result.Value, renewals[1].Result.Value, deadline} {
		if got != want {
			t.Errorf("deadline %d is %v, not %v", i, got, want)
		}
	}
	b.settleDown(1, now.Add(message.Day))
	if _, err := b.Lookup(model.Path{Name: "many-0"}); err == nil {
		t.Error("idleness still counts from the time before the rewind")
	}
}

func TestADuplicateWindowKeepsItsLengthAcrossARewind(t *testing.T) {
	b := newBulk(t)
	e := b.entities[b.create("q", func(s *model.Settings) { s.RequiresDuplicateDetection = true })]
	send, now := sendOf(e.id, 1, message.Properties{MessageID: message.StringValue("hourly-report")}), start.Add(-message.Day)
	b.do(start, send, &RewindTime{now})

	for sent := int64(1); sent <= 2; sent++ {
		now = now.Add(e.settings.DuplicateDetectionHistoryTimeWindow)
		if b.do(now-1, send); e.backlog != sent {
			t.Fatalf("a repeat at the end of window %d was stored", sent)
		}
		if b.do(now, send); e.backlog != sent+1 {
			t.Fatalf("a message after window %d was dropped as a repeat", sent)
		}
	}
}
