package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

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
