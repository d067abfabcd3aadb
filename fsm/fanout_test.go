package fsm

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

func (b *bulk) createTopic(unmatched model.Unmatched) model.EntityID {
	settings := model.DefaultSettings(model.Premium)
	settings.Unmatched = unmatched
	return b.do(start, &CreateEntity{Definition: model.Definition{Kind: model.Topic, Path: model.Path{Name: "t"}, Settings: settings}}).Outcomes[0].Result.Value.(model.EntityInfo).ID
}

// subscribeAll gives the topic as many subscriptions as it can have.
func (b *bulk) subscribeAll(rule func(name string) filter.Rule) {
	var commands []Command
	for i := range model.MaxSubscriptions {
		name := strconv.Itoa(i)
		commands = append(commands, &CreateEntity{Definition: model.Definition{
			Kind: model.Subscription, Path: model.Path{Name: "t", Subscription: name}, Settings: model.DefaultSettings(model.Premium), Rules: []filter.Rule{rule(name)},
		}})
	}
	b.do(start, commands...)
}

func (b *bulk) expectOverQuota(command Command, text string) {
	b.t.Helper()
	before := len(b.blobs)
	effects := b.try(start, command)
	if err := effects.Outcomes[0].Result.Err; err == nil || err.Code != model.QuotaExceeded || !strings.Contains(err.Text, text) || len(b.blobs) != before {
		b.t.Fatalf("got %v and %d more blobs, want a refusal with %q", err, len(b.blobs)-before, text)
	}
}

func everything(name string) filter.Rule { return filter.Rule{Name: name, Kind: filter.True} }

func TestOneSendMakesABoundedNumberOfCopies(t *testing.T) {
	for _, version := range []uint32{Version1, Version2} {
		t.Run(fmt.Sprint("version-", version), func(t *testing.T) { testCopyLimit(t, version) })
	}
}

func testCopyLimit(t *testing.T, version uint32) {
	t.Parallel()
	newBulk := func(t *testing.T) *bulk { return newBulkAt(t, version) }
	const tooMany = maxCopiesPerSend/model.MaxSubscriptions + 1
	t.Run("plain copies", func(t *testing.T) {
		b := newBulk(t)
		topic := b.createTopic(model.DropUnmatched)
		b.subscribeAll(everything)
		b.expectOverQuota(sendOf(topic, tooMany, message.Properties{}), "1000000 copies")
		b.do(start, sendOf(topic, 2, message.Properties{}), sendOf(topic, tooMany, message.Properties{ScheduledAt: start + 1}))
		if b.ready.Len() != 2*model.MaxSubscriptions {
			t.Fatalf("there are %d copies", b.ready.Len())
		}
	})
	t.Run("copies with properties of their own", func(t *testing.T) {
		b := newBulk(t)
		topic := b.createTopic(model.DropUnmatched)
		b.subscribeAll(func(name string) filter.Rule {
			return filter.Rule{Name: name, Kind: filter.True, Action: "SET seen = 1"}
		})
		b.expectOverQuota(sendOf(topic, 10, message.Properties{Subject: message.StringValue(strings.Repeat("x", 30_000))}), "1000000 copies")
	})
	t.Run("rules that do not match are free", func(t *testing.T) {
		b := newBulk(t)
		topic := b.createTopic(model.DropUnmatched)
		b.subscribeAll(func(name string) filter.Rule {
			return filter.Rule{Name: name, Kind: filter.Correlation, Correlation: filter.CorrelationFilter{Subject: message.StringValue(name)}}
		})
		b.do(start, sendOf(topic, tooMany, message.Properties{Subject: message.StringValue("7")}))
		if b.ready.Len() != tooMany {
			t.Fatalf("there are %d copies", b.ready.Len())
		}
	})
}

func TestARedriveStepCountsTheCopiesItMakes(t *testing.T) {
	b := newBulkAt(t, Version1)
	topic := b.createTopic(model.DeadLetterUnmatched)
	b.do(start, sendOf(topic, 3, message.Properties{}))
	b.subscribeAll(everything)
	step := b.do(start, &Sweep{Queue: QueueID{topic, model.DeadLetterQueue}, Action: model.Redrive}).Outcomes[0].Result.Value.(SweepResult)
	if step.Selected != 1 || step.Done || step.Next != 2 {
		t.Fatalf("the first step gave %+v", step)
	}
}
