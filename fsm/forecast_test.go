package fsm

import (
	"cmp"
	"strconv"
	"strings"
	"testing"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// forecasts is a machine at version 1 with one topic.
type forecasts struct {
	*bulk
	topic model.EntityID
	room  Room
}

func newForecasts(t *testing.T, subscriptions int, change func(number int, d *model.Definition)) *forecasts {
	f := &forecasts{bulk: &bulk{replica: newReplica(t)}}
	f.epoch = f.apply(1, 1, SealEntry(start-60_000, encodeBatch(0, 0, &Register{Node: "n1"}))).Registered[0].Epoch
	f.room = Room{Budget: MemoryBudget{Bytes: 64 << 20, Node: "n1"}, DiskBytes: func() int64 { return 1 << 40 }}
	f.topic = f.createTopic(model.DropUnmatched)
	for i := range subscriptions {
		d := model.Definition{Kind: model.Subscription, Path: model.Path{Name: "t", Subscription: strconv.Itoa(i)}, Settings: model.DefaultSettings(model.Premium)}
		change(i, &d)
		f.do(start, &CreateEntity{Definition: d})
	}
	return f
}

func plainly(int, *model.Definition) {}

func (f *forecasts) judge(command Command) (*Forecast, *model.Error) {
	forecast := NewForecast(command)
	for !forecast.Continue(f.Machine) {
		continue
	}
	return forecast, cmp.Or(forecast.CheckSize(), forecast.CheckRoom(f.Machine, f.room))
}

func (f *forecasts) expect(command Command, refusal string) {
	f.t.Helper()
	if _, err := f.judge(command); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Text, refusal) {
		f.t.Fatalf("got %v, want the refusal %q", err, refusal)
	}
}

func withAction(action string) func(int, *model.Definition) {
	return func(_ int, d *model.Definition) {
		d.Rules = []filter.Rule{{Name: "r", Kind: filter.True, Action: action}}
	}
}

func TestForecastCoversWhatASendComesTo(t *testing.T) {
	for name, change := range map[string]func(int, *model.Definition){
		"plain":    plainly,
		"action":   withAction("SET id = newid(); SET twice = sys.Label + sys.Label"),
		"cycle":    func(_ int, d *model.Definition) { d.Settings.ForwardTo = "t" },
		"sessions": func(_ int, d *model.Definition) { d.Settings.RequiresSession = true },
		"expiry":   func(_ int, d *model.Definition) { d.Settings.DefaultMessageTimeToLive = message.Hour },
		"filters": func(number int, d *model.Definition) {
			d.Rules = []filter.Rule{{Name: "r", Kind: filter.SQL, Expression: "1 / (" + strconv.Itoa(number) + " % 2) = 0"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newForecasts(t, 4, change)
			send := sendOf(f.topic, 1, message.Properties{Subject: message.StringValue(strings.Repeat("x", 500)), SessionID: message.StringValue("s")})
			state, before := snapshotBytes(t, f.Snapshot()), f.MemoryBytes()
			forecast, err := f.judge(send)
			if err != nil || string(state) != string(snapshotBytes(t, f.Snapshot())) {
				t.Fatalf("the forecast changed the state, or refused: %v", err)
			}
			stored := -len(send.Messages[0].Inline)
			for _, part := range f.do(start, send).Stored {
				stored += len(part.Data)
			}
			if grown := f.MemoryBytes() - before; grown == 0 || forecast.Memory < grown || forecast.Memory > 2*grown || forecast.ChangedBytes < int64(stored) {
				t.Errorf("the forecast is %+v, and the send took %d bytes of memory and changed %d", forecast.Cost, grown, stored)
			}
		})
	}
}

// Many forecasts run at once under the lock for reading, so not even the meter may move.
func TestForecastCountsNoWorkOnTheMachine(t *testing.T) {
	f := newForecasts(t, 2, withAction("SET a = 1"))
	before := f.meter
	f.expect(sendOf(f.topic, 1, message.Properties{}), "")
	if f.meter != before {
		t.Errorf("the meter went from %+v to %+v", before, f.meter)
	}
}

func TestForecastLetsOrdinaryUseThrough(t *testing.T) {
	f := newForecasts(t, 50, func(_ int, d *model.Definition) {
		d.Settings.DefaultMessageTimeToLive, d.Settings.DeadLetteringOnMessageExpiration = message.Hour, true
	})
	f.expect(sendOf(f.topic, 100, message.Properties{}), "")
	f.expect(sendOf(f.topic, 100, message.Properties{ScheduledAt: start + 1}), "")

	retry := newForecasts(t, 1, func(_ int, d *model.Definition) {
		d.Settings.DefaultMessageTimeToLive, d.Settings.DeadLetteringOnMessageExpiration = message.Hour, true
		d.Settings.ForwardDeadLetteredMessagesTo = "t"
	})
	retry.expect(sendOf(retry.topic, 100, message.Properties{}), "")
}

func TestForecastRefusals(t *testing.T) {
	large := message.Properties{Subject: message.StringValue(strings.Repeat("x", 30_000))}
	t.Run("a transaction counts as a whole", func(t *testing.T) {
		f := newForecasts(t, 500, plainly)
		f.room.Budget.Bytes = 1 << 40
		half := *sendOf(f.topic, 1001, message.Properties{})
		f.expect(&Transaction{Sends: []Send{half}}, "")
		f.expect(&Transaction{Sends: []Send{half, half}}, "1000000 copies")
	})
	t.Run("scheduled messages count with their copies", func(t *testing.T) {
		f := newForecasts(t, 500, plainly)
		later := sendOf(f.topic, 200, message.Properties{ScheduledAt: start + 1})
		f.expect(later, "")
		f.do(start, later)
		f.expect(later, "finalize")
	})
	t.Run("commands in flight take room", func(t *testing.T) {
		f := newForecasts(t, 500, plainly)
		f.room.InFlight.Memory = 40 << 20
		if _, err := f.judge(sendOf(f.topic, 400, message.Properties{})); !err.LacksMemory() {
			t.Fatalf("got %v", err)
		}
	})
	t.Run("a reserve that nodes have overdrawn together stops only large entities", func(t *testing.T) {
		f := newForecasts(t, 100, plainly)
		quiet := f.create("quiet", nil)
		f.do(start, sendOf(f.topic, 100, message.Properties{}))
		f.room.Budget.Bytes = f.MemoryBytes() - 1
		f.expect(sendOf(f.topic, 1, message.Properties{}), "memory")
		f.expect(sendOf(quiet, 1, message.Properties{}), "")
	})
	t.Run("a backlog gets a target that multiplies it", func(t *testing.T) {
		f := newForecasts(t, 500, plainly)
		queue := f.create("q", nil)
		f.create("other", nil)
		f.do(start, sendOf(queue, 1000, message.Properties{}))
		info, _ := f.Entity(queue)
		info.Settings.ForwardTo = "t"
		f.expect(&UpdateEntity{queue, info.Revision, info.Settings}, "finalize")
		info.Settings.ForwardTo, f.room.Budget.Bytes = "other", 1
		f.expect(&UpdateEntity{queue, info.Revision, info.Settings}, "")
	})
	t.Run("changed properties count in the quota and on the disk", func(t *testing.T) {
		f := newForecasts(t, 10, withAction("SET seen = 1"))
		info, _ := f.Entity(f.topic)
		info.Settings.MaxSizeInMegabytes = 1
		f.do(start, &UpdateEntity{f.topic, info.Revision, info.Settings})
		send := sendOf(f.topic, 2, large)
		f.expect(send, "")
		f.room.DiskBytes = func() int64 { return 500_000 }
		f.expect(send, "disk")
		f.do(start, send)
		f.expect(send, "maximum entity size")
	})
	t.Run("a redrive into sessions needs memory", func(t *testing.T) {
		f := newForecasts(t, 1, plainly)
		plain, sessions := f.create("plain", nil), f.create("sessions", withSessions)
		f.room.Budget.Bytes = f.MemoryBytes()
		f.expect(&Sweep{Queue: QueueID{plain, model.DeadLetterQueue}, Action: model.Redrive}, "")
		f.expect(&Sweep{Queue: QueueID{sessions, model.DeadLetterQueue}, Action: model.Redrive}, "memory")
	})
	t.Run("rules and entities need memory", func(t *testing.T) {
		f := newForecasts(t, 1, plainly)
		f.room.Budget.Bytes = f.MemoryBytes()
		f.expect(&PutRule{Subscription: f.topic + 1, Rule: everything("more")}, "memory")
		f.expect(&CreateEntity{Definition: model.Definition{Path: model.Path{Name: "q"}}}, "memory")
		f.expect(&Place{Queue: QueueID{Entity: f.topic + 1}, Messages: make([]Payload, 1)}, "memory")
	})
}
