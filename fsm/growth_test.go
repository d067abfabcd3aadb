package fsm

import (
	"fmt"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// A message takes more memory in some places than in others. These tests move messages that were admitted where they were cheap.

const smallBudget = 8 << 20

// filler sends batches in which every message has a session and an id of its own.
type filler struct {
	*bulk
	bystander model.EntityID
	named     int
}

func newFiller(t *testing.T) *filler {
	f := &filler{bulk: newBulk(t)}
	f.bystander = f.create("bystander", nil)
	f.do(start, &SetMemoryBudget{Bytes: smallBudget, Node: "n1"})
	return f
}

func (f *filler) batch(entity model.EntityID, count int, properties message.Properties) *Send {
	send := &Send{Entity: entity}
	for range count {
		f.named++
		properties.SessionID = message.StringValue(fmt.Sprintf("%0*d", model.MaxIDLength, f.named))
		properties.MessageID = properties.SessionID
		send.Messages = append(send.Messages, sendOf(0, 1, properties).Messages...)
	}
	return send
}

// untilRefused repeats a command, and lets the machine come to rest after each. It must be refused for lack of memory in the end.
func (f *filler) untilRefused(next func() Command) {
	f.t.Helper()
	for range 2000 {
		refusal := f.try(f.now, next()).Outcomes[0].Result.Err
		f.settleDown(1, f.now)
		if refusal != nil {
			if !refusal.LacksMemory() {
				f.t.Fatal(refusal)
			}
			return
		}
	}
	f.t.Fatalf("nothing was refused, and the state takes %d%% of its budget", 100*f.MemoryBytes()/smallBudget)
}

func (f *filler) requireRoomForOthers(mostPercent int64) {
	f.t.Helper()
	if percent := 100 * f.MemoryBytes() / smallBudget; percent > mostPercent {
		f.t.Fatalf("the state takes %d%% of its budget", percent)
	}
	f.do(f.now, sendOf(f.bystander, 100, message.Properties{}))
	f.audit()
}

func withSessions(s *model.Settings) { s.RequiresSession = true }

func TestARedriveIntoSessionsStopsWithinTheBudget(t *testing.T) {
	f := newFiller(t)
	queue := f.create("q", withSessions)
	dead := QueueID{queue, model.DeadLetterQueue}
	f.untilRefused(func() Command { return &Place{dead, f.batch(queue, 500, message.Properties{}).Messages} })
	messages := f.ready.Len()
	f.untilRefused(func() Command { return &Sweep{Queue: dead, Action: model.Redrive} })
	f.requireRoomForOthers(90)

	// Whoever takes the redriven messages away can go on to the end.
	for purged := 0; purged < messages; {
		f.try(start, &Sweep{Queue: dead, Action: model.Redrive})
		step := f.do(start, &Sweep{Queue: QueueID{Entity: queue}}).Outcomes[0].Result.Value.(SweepResult)
		if purged += step.Selected; step.Selected == 0 {
			t.Fatalf("the redrive is stuck after %d of %d messages", purged, messages)
		}
	}
}

func TestScheduledMessagesHaveRoomForTheirSessions(t *testing.T) {
	f := newFiller(t)
	queue := f.create("q", withSessions)
	f.untilRefused(func() Command { return f.batch(queue, 100, message.Properties{ScheduledAt: start + 1}) })
	f.audit()
	f.settleDown(1, start+1)
	if f.unready.Len() > 0 {
		t.Fatalf("%d messages are still scheduled", f.unready.Len())
	}
	f.requireRoomForOthers(50)
}

func TestForwardsIntoSessionsStopWithinTheBudget(t *testing.T) {
	const targets, messages = 20, 800
	f := newFiller(t)
	topic := f.createTopic(model.DropUnmatched)
	var queues []model.EntityID
	for i := range targets {
		name := fmt.Sprint("q", i)
		queues = append(queues, f.create(name, withSessions))
		f.do(start, f.subscribe(name, func(s *model.Settings) { s.ForwardTo = name }))
	}
	f.do(start, f.batch(topic, messages, message.Properties{}))
	f.settleDown(1, start)
	f.requireRoomForOthers(95)

	for purged := 0; purged < targets*messages; {
		before := purged
		for _, queue := range queues {
			purged += f.do(f.now, &Sweep{Queue: QueueID{Entity: queue}}).Outcomes[0].Result.Value.(SweepResult).Selected
		}
		if f.settleDown(1, f.now.Add(message.Second)); purged == before {
			t.Fatalf("forwarding is stuck after %d messages", purged)
		}
	}
}

func TestForwardedIDsStopAtTheTargetsShare(t *testing.T) {
	f := newFiller(t)
	target := f.create("target", func(s *model.Settings) { s.RequiresDuplicateDetection = true })
	source := f.create("source", func(s *model.Settings) { s.ForwardTo = "target" })
	f.untilRefused(func() Command {
		f.do(start, &Sweep{Queue: QueueID{Entity: target}})
		return f.batch(source, 500, message.Properties{})
	})
	f.requireRoomForOthers(80)

	waiting := f.entities[source].backlog
	f.settleDown(1, start.Add(message.Day))
	f.settleDown(1, f.now.Add(message.Second))
	if left := f.entities[source].backlog; left >= waiting {
		t.Fatalf("%d of %d messages still wait after the ids were forgotten", left, waiting)
	}
}

// Two receivers take a whole backlog and settle it, with no memory free at all.
func TestReceivesAndSettlementsNeedNoFreeMemory(t *testing.T) {
	for name, disposition := range map[string]model.Disposition{"retries": model.Abandon, "deferrals": model.Defer, "dead letters": model.DeadLetter} {
		for kind, properties := range map[string]message.Properties{
			"plain": {}, "expiring": {TimeToLive: message.Day}, "in a session": {SessionID: message.StringValue("s")},
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				const messages = 2000
				b := newBulk(t)
				attach := Attach{Receiver: 1, SessionID: properties.SessionID.Text}
				attach.Queue.Entity = b.create("q", func(s *model.Settings) {
					s.RetryBackoffMin, s.RetryBackoffMax, s.RequiresSession = message.Minute, message.Minute, attach.SessionID != ""
				})
				second := attach
				if second.Receiver = 2; attach.SessionID != "" {
					attach.Session, second.Session, second.SessionID = model.NamedSession, model.NamedSession, "other"
					properties.SessionID.Text = second.SessionID
				}
				last := sendOf(attach.Queue.Entity, 1, properties)
				properties.SessionID.Text = attach.SessionID
				b.do(start, sendOf(attach.Queue.Entity, messages-1, properties), last)
				b.do(start, &SetMemoryBudget{Bytes: 1}, &attach, &second)
				admitted := b.MemoryBytes()

				grants := b.drain(1, messages-1)
				if grants = append(grants, b.drain(2, 1)...); len(grants) != messages || b.MemoryBytes() > admitted {
					t.Fatalf("%d messages were locked, and the state went from %d to %d bytes", len(grants), admitted, b.MemoryBytes())
				}
				var settles []Command
				for _, grant := range grants {
					settles = append(settles, &Settle{Queue: attach.Queue, Token: grant.Envelope.Token, Disposition: disposition})
				}
				b.do(start, settles...)
				if b.audit(); b.MemoryBytes() > admitted {
					t.Fatalf("the state went from %d to %d bytes", admitted, b.MemoryBytes())
				}
			})
		}
	}
}

// drain gives a receiver its first credit, and returns what it is granted until a node would answer "empty".
func (b *bulk) drain(id ReceiverID, credit uint64) []Grant {
	grants := b.do(b.now, &Credit{id, credit}).Grants
	for b.Expecting(b.epoch, id) {
		grants = append(grants, b.do(b.now).Grants...)
	}
	return grants
}

func TestAFullStateCanBeLockedWithinItsBudget(t *testing.T) {
	f := newFiller(t)
	var queues []model.EntityID
	for i := range 4 {
		queues = append(queues, f.create(fmt.Sprint("q", i), nil))
		f.untilRefused(func() Command { return sendOf(queues[i], 100, message.Properties{}) })
	}
	for i, queue := range queues {
		f.do(start, &Attach{Receiver: ReceiverID(i), Queue: QueueID{Entity: queue}})
		f.drain(ReceiverID(i), 1<<40)
	}
	if f.ready.Len() > 0 || f.reserve() != 0 {
		t.Fatalf("%d messages were not locked, and %d bytes are still in reserve", f.ready.Len(), f.reserve())
	}
	f.requireRoomForOthers(97)
}

func TestBatchesThatAreOnlyBeingCheckedTakeNoRoomFromOthers(t *testing.T) {
	f := newFiller(t)
	f.apply(f.index+1, 1, f.entry(start, sendOf(f.create("q", nil), 25_000, message.Properties{})))
	if f.Tasks() != 1 {
		t.Fatal("the batch took only one entry")
	}
	f.requireRoomForOthers(50)
}

func TestAWideSendThatCannotFitPlansNoCopy(t *testing.T) {
	f := newFiller(t)
	topic := f.createTopic(model.DropUnmatched)
	for i := range 100 {
		f.do(start, f.subscribe(fmt.Sprint(i), nil))
	}
	f.budgetShift = inSmallSteps
	if err := f.try(start, sendOf(topic, 1000, message.Properties{})).Outcomes[0].Result.Err; !err.LacksMemory() || f.lastFanOut != 0 {
		t.Fatalf("the refusal is %v, after %d plans", err, f.lastFanOut)
	}
	// Scheduled messages make no copies yet, and the others come close to the topic's share.
	mixed := sendOf(topic, 800, message.Properties{ScheduledAt: start.Add(message.Day)})
	mixed.Messages = append(mixed.Messages, sendOf(topic, 170, message.Properties{}).Messages...)
	f.do(start, mixed)
	f.audit()
}
