package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func (b *bulk) markAllCold() { b.do(start, &MarkCold{b.lastBlob}) }

// entriesFor counts the entries until the commands have their results.
func (b *bulk) entriesFor(commands ...Command) uint64 {
	b.t.Helper()
	before := b.index
	b.do(start, commands...)
	return b.index - before
}

func (b *bulk) hasTaskThrough(lane laneID, last taskID) bool {
	first, _ := b.firstTask(lane)
	return b.hasTask(lane) && first <= last
}

func deadLetterAll(queue QueueID, tokens []model.LockToken, reasonBytes int) (settles []Command) {
	reason := []message.Property{{Name: model.DeadLetterReason, Value: message.StringValue(strings.Repeat("x", reasonBytes))}}
	for _, token := range tokens {
		settles = append(settles, &Settle{Queue: queue, Token: token, Disposition: model.DeadLetter, Modify: reason})
	}
	return settles
}

func TestOnlyColdReadsTakeAnotherEntry(t *testing.T) {
	b := newBulk(t)
	queue, tokens := b.lockAll(1003, message.Properties{})
	target := b.create("target", nil)
	source := b.create("source", func(s *model.Settings) { s.ForwardTo = "target" })
	b.do(start, &MarkCold{b.lastBlob - 1})

	if b.do(start, sendOf(source, 1, message.Properties{})); b.entities[target].backlog != 1 {
		t.Error("a message was not forwarded as it arrived")
	}
	warm := b.entriesFor(deadLetterAll(queue, tokens[1002:], 10)...)
	unread := b.entriesFor(&Settle{Queue: queue, Token: tokens[1001], Disposition: model.DeadLetter})
	cold := b.entriesFor(deadLetterAll(queue, tokens[1000:1001], 10)...)
	if warm != 1 || unread != 1 || cold != 2 {
		t.Errorf("a settlement took %d entries when warm, %d when cold with no reason, and %d when cold", warm, unread, cold)
	}
	before := b.lastFetch
	if b.do(start, deadLetterAll(queue, tokens[:1000], 10)...); b.lastFetch-before > 6 || b.HasFetches() {
		t.Errorf("1,000 settlements took %d fetches, and left %d", b.lastFetch-before, b.fetches.Len())
	}
}

// More queues forward cold messages to one target than there are open fetches, and a cold send to that target waits too.
func TestFetchesAreBoundedAndAllGetTheirTurn(t *testing.T) {
	const sources, messages = 3 * openFetches, 40
	b := newBulk(t)
	target := b.create("target", nil)
	var updates []Command
	for i := range sources {
		e := b.entities[b.create(fmt.Sprint("source", i), nil)]
		b.do(start, sendOf(e.id, messages, withText(8000)))
		settings := e.settings
		settings.ForwardTo = "target"
		updates = append(updates, &UpdateEntity{e.id, e.revision, settings})
	}
	large := message.Append(nil, &message.Message{Body: largeBody})
	b.do(start, &Stage{1, large[:PartSize]}, &Stage{1, large[PartSize : 2*PartSize]}, &Stage{1, large[2*PartSize:]})
	b.markAllCold()
	b.do(start, updates...)
	if entries := b.entriesFor(sendOf(target, 1, message.Properties{})); entries != 1 || b.fetches.Len() != sources {
		t.Fatalf("a send to the target took %d entries, beside %d fetches", entries, b.fetches.Len())
	}

	b.apply(b.index+1, 1, b.entry(start, &Send{Entity: target, Messages: []Payload{{Upload: 1}}}))
	for b.hasWork(start) {
		bytes := 0
		for _, f := range b.Fetches() {
			for _, blob := range f.Blobs {
				if parts := b.blobs[blob]; parts != nil {
					bytes += len(parts[0])
				}
			}
		}
		if b.audit(); bytes > openFetchBytes+PartSize || b.index > 1000 {
			t.Fatalf("nodes keep %d bytes at entry %d", bytes, b.index)
		}
		b.apply(b.index+1, 1, SealEntry(start, b.finishFetches()))
	}
	if arrived := b.entities[target].backlog; arrived != sources*messages+2 || b.HasFetches() {
		t.Errorf("%d messages have arrived, and %d fetches are left", arrived, b.fetches.Len())
	}
}

func TestANearlyFullDiskKeepsBoundedRoomForSmallSettlements(t *testing.T) {
	const reasonBytes = 8000
	b := newBulk(t)
	queue, tokens := b.lockAll(2*fullDiskGrowthBytes/reasonBytes, message.Properties{})
	b.do(start, &SetDiskFull{"n1"})
	if err := b.try(start, deadLetterAll(queue, tokens[:1], smallPatchBytes)...).Outcomes[0].Result.Err; err != ErrNoRoomToModify {
		t.Fatalf("large properties were answered with %v", err)
	}
	before := b.liveBytes
	outcomes := b.try(start, deadLetterAll(queue, tokens, reasonBytes)...).Outcomes
	stored := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Result.Err == ErrNoRoomToModify })
	if grown := b.liveBytes - before; grown > fullDiskGrowthBytes || grown < fullDiskGrowthBytes-smallPatchBytes || stored < 0 {
		t.Fatalf("%d settlements stored %d bytes", stored, grown)
	}
	b.do(start, &Settle{Queue: queue, Token: tokens[stored], Disposition: model.DeadLetter})

	// Another node's disk brings no new room. A time without any full disk does.
	next := deadLetterAll(queue, tokens[stored+1:stored+2], reasonBytes)[0]
	if err := b.try(start, &SetDiskFull{"n1, n2"}, next).Outcomes[1].Result.Err; err != ErrNoRoomToModify {
		t.Fatalf("a settlement past the bound was answered with %v", err)
	}
	b.do(start, &SetDiskFull{}, &SetDiskFull{"n1"}, next)
}

// Work that has its fetch can wait for a long time in a busy topic's lane, or take long there itself.
func TestABusyTopicKeepsNoOtherQueueFromFetching(t *testing.T) {
	const mostEntries = 2 * entriesPerFetch
	slowTopic := func(b *bulk) model.EntityID {
		topic := b.createTopic(model.DropUnmatched)
		for i := range 50 {
			b.do(start, b.subscribe(fmt.Sprint(i), nil, filter.Rule{Name: "rule", Kind: filter.SQL, Expression: fmt.Sprintf("text LIKE '%%k_y%%w_rd%d%%'", i)}))
		}
		return topic
	}
	finish := func(b *bulk, topic model.EntityID, messages int64) {
		twin := b.restored()
		twin.settleDown(1, start+1)
		b.settleDown(1, start+1)
		if twin.Snapshot().Hash() != b.Snapshot().Hash() {
			b.t.Error("a replica that was restored meanwhile ends in another state")
		}
		if b.entities[topic].lastSequence != messages || b.HasFetches() {
			b.t.Errorf("the topic has got %d messages, and %d fetches are left", b.entities[topic].lastSequence, b.fetches.Len())
		}
		b.audit()
	}

	t.Run("forwards and a schedule", func(t *testing.T) {
		const messages = 20
		b := newBulk(t)
		topic, bystander := slowTopic(b), b.create("bystander", nil)
		b.do(start, sendOf(bystander, 1, message.Properties{ScheduledAt: start + 1}))
		var updates []Command
		for i := range 2 * openFetches {
			e := b.entities[b.create(fmt.Sprint("source", i), nil)]
			b.do(start, sendOf(e.id, messages, withText(100)))
			settings := e.settings
			settings.ForwardTo = "t"
			updates = append(updates, &UpdateEntity{e.id, e.revision, settings})
		}
		b.markAllCold()
		b.do(start, updates[:openFetches]...)
		b.budgetShift = inSmallSteps
		b.apply(b.index+1, 1, b.entry(start, sendOf(topic, 50, withText(1000))))

		before := b.index
		for b.entities[bystander].counts[model.Main].Ready == 0 {
			b.apply(b.index+1, 1, SealEntry(start+1, b.finishFetches()))
		}
		if entries := b.index - before; entries > mostEntries {
			t.Errorf("a scheduled message came %d entries late", entries)
		}
		// The source that has lost its fetch must not lose its turn too, or that could go on for ever.
		for turnsEnd := b.lastTask; b.hasTaskThrough(arrivalsOf(topic), turnsEnd); {
			b.apply(b.index+1, 1, SealEntry(start+1, b.finishFetches()))
		}
		for _, update := range updates[:openFetches] {
			if e := b.entities[update.(*UpdateEntity).Entity]; e.backlog == messages {
				t.Errorf("%s has forwarded nothing in its turn", e.name)
			}
		}
		b.do(start+1, updates[openFetches:]...)
		finish(b, topic, 2*openFetches*messages+50)
	})

	t.Run("large messages and a settlement", func(t *testing.T) {
		b := newBulk(t)
		topic := slowTopic(b)
		queue, tokens := b.lockAll(1, message.Properties{})
		large, send := message.Append(nil, &message.Message{Properties: withText(1000), Body: make([]byte, PartSize)}), Send{Entity: topic}
		for id := UploadID(1); id <= uploadsPerFetch; id++ {
			b.do(start, &Stage{id, large[:PartSize]}, &Stage{id, large[PartSize:]})
			send.Messages = append(send.Messages, Payload{Upload: id})
		}
		b.markAllCold()
		b.budgetShift = inSmallSteps
		b.apply(b.index+1, 1, b.entry(start, &Transaction{Sends: []Send{send}}))

		settle, before := b.entry(start, deadLetterAll(queue, tokens, 10)...), b.index
		for b.apply(b.index+1, 1, settle); b.entities[queue.Entity].counts[model.Main].Locked > 0; {
			b.apply(b.index+1, 1, SealEntry(start, b.finishFetches()))
		}
		if entries := b.index - before; entries > mostEntries {
			t.Errorf("a settlement took %d entries", entries)
		}
		finish(b, topic, uploadsPerFetch)
	})
}
