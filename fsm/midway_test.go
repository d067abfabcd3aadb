package fsm

import (
	"fmt"
	"testing"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// deleteMidway deletes an entity while a command places messages in it, and returns the command's result.
func (b *bulk) deleteMidway(command Command, entity model.EntityID) Result {
	b.apply(b.index+1, 1, b.entry(start, command))
	number := b.sent
	for !b.Placing(entity) {
		b.apply(b.index+1, 1, SealEntry(start))
	}
	for entry := b.entry(start, &DeleteEntity{entity}); ; entry = SealEntry(start) {
		for _, outcome := range b.apply(b.index+1, 1, entry).Outcomes {
			if outcome.Number == number {
				return outcome.Result
			}
		}
	}
}

func TestATopicCanBeReadAfterASubscriptionIsDeletedDuringAPlace(t *testing.T) {
	b := newBulk(t)
	topic := b.createTopic(model.DropUnmatched)
	subscription := b.do(start, b.subscribe("s", nil)).Outcomes[0].Result.Value.(model.EntityInfo).ID
	// While other lanes share the entries, the subscription is gone long before the last message.
	var others []Command
	for i := range 4 {
		others = append(others, sendOf(b.create(fmt.Sprint("q", i), nil), 25_000, message.Properties{}))
	}
	b.apply(b.index+1, 1, b.entry(start, others...))
	b.deleteMidway(&Place{QueueID{Entity: subscription}, sendOf(0, 25_000, message.Properties{}).Messages}, subscription)
	b.settleDown(1, start)
	if b.Placing(topic) || b.Unfinished() {
		t.Fatal("readers of the topic wait for a send that has ended")
	}
}

func TestAScheduleIsNotAnsweredWithOnlySomeOfItsNumbers(t *testing.T) {
	b := newBulk(t)
	send := sendOf(b.create("q", nil), 25_000, message.Properties{ScheduledAt: start.Add(message.Day)})
	send.Numbered = true
	if result := b.deleteMidway(send, send.Entity); result.Err != model.ErrEntityDeleted {
		numbers, _ := result.Value.([]int64)
		t.Fatalf("got %d numbers, and the error %v", len(numbers), result.Err)
	}
}
