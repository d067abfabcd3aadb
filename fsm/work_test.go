package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// heavyLoad sets a replica up, and returns commands that would take far more than one entry if they were applied whole.
type heavyLoad func(b *bulk) []Command

func withText(size int) message.Properties {
	return message.Properties{User: []message.Property{{Name: "text", Value: message.StringValue(strings.Repeat("keyword ", size/8))}}}
}

func withManyProperties() (properties message.Properties) {
	for i := range 2000 {
		properties.User = append(properties.User, message.Property{Name: fmt.Sprint("property-", i), Value: message.StringValue("value")})
	}
	return properties
}

func (b *bulk) wideTopic(expression, action string) model.EntityID {
	topic := b.createTopic(model.DropUnmatched)
	b.subscribeAll(func(name string) filter.Rule {
		return filter.Rule{Name: name, Kind: filter.SQL, Expression: strings.ReplaceAll(expression, "#", name), Action: action}
	})
	return topic
}

func (b *bulk) subscribe(name string, change func(*model.Settings), rules ...filter.Rule) *CreateEntity {
	create := &CreateEntity{Definition: model.Definition{Kind: model.Subscription, Path: model.Path{Name: "t", Subscription: name}, Settings: model.DefaultSettings(model.Premium), Rules: rules}}
	if change != nil {
		change(&create.Settings)
	}
	return create
}

// lockAll sends messages to a new queue, and locks them for receiver 2.
func (b *bulk) lockAll(count int, properties message.Properties) (queue QueueID, tokens []model.LockToken) {
	attach := &Attach{Receiver: 2, SessionID: properties.SessionID.Text}
	if attach.SessionID != "" {
		attach.Session = model.NamedSession
	}
	attach.Queue.Entity = b.create("locked", func(s *model.Settings) { s.RequiresSession = attach.SessionID != "" })
	b.do(start, sendOf(attach.Queue.Entity, count, properties), attach)
	for effects := b.do(start, &Credit{2, uint64(count)}); ; effects = b.do(start) {
		for _, grant := range effects.Grants {
			tokens = append(tokens, grant.Envelope.Token)
		}
		if len(tokens) == count {
			return attach.Queue, tokens
		}
	}
}

func (b *bulk) holdSessions(count int) model.EntityID {
	queue := QueueID{Entity: b.create("sessions", func(s *model.Settings) { s.RequiresSession = true })}
	var attaches []Command
	for id := range count {
		attaches = append(attaches, &Attach{Receiver: ReceiverID(10 + id), Queue: queue, Session: model.NamedSession, SessionID: fmt.Sprint(id)})
	}
	b.do(start, attaches...)
	return queue.Entity
}

// createMany makes queues that would be deleted after a day of idleness.
func (b *bulk) createMany(count int) {
	var creates []Command
	for i := range count {
		create := &CreateEntity{Definition: model.Definition{Path: model.Path{Name: fmt.Sprint("many-", i)}, Settings: model.DefaultSettings(model.Premium)}}
		create.Settings.AutoDeleteOnIdle = message.Day
		creates = append(creates, create)
	}
	b.do(start, creates...)
}

// mostQueues leaves room for the few others of a test.
var mostQueues = model.Premium.MaxQueuesAndTopics() - 10

var heavyLoads = map[string]heavyLoad{
	"setting time back": func(b *bulk) []Command {
		b.lockAll(100_000, message.Properties{})
		b.createMany(mostQueues)
		return []Command{&RewindTime{start}}
	},
	"a new generation": func(b *bulk) []Command {
		b.lockAll(100_000, message.Properties{})
		b.holdSessions(10_000)
		b.createMany(mostQueues)
		return []Command{&NewGeneration{Generation: 2}}
	},
	"resuming timers": func(b *bulk) []Command {
		b.createMany(mostQueues)
		b.timersPaused = true
		return []Command{&ResumeTimers{}}
	},
	"wide topic": func(b *bulk) []Command {
		return slices.Repeat([]Command{sendOf(b.wideTopic("1=1", ""), 25, message.Properties{})}, 2)
	},
	"many filters": func(b *bulk) []Command {
		return []Command{sendOf(b.wideTopic("text LIKE '%keyword#%'", ""), 200, withText(700))}
	},
	"one message through costly filters": func(b *bulk) []Command {
		return []Command{sendOf(b.wideTopic("text LIKE '%k_y%w_rd#%'", ""), 1, withText(30_000))}
	},
	"actions on large properties": func(b *bulk) []Command {
		return []Command{sendOf(b.wideTopic("1=1", "SET seen = 1"), 1, withText(30_000))}
	},
	"a transaction for a busy topic and the bystander's queue": func(b *bulk) []Command {
		busy := sendOf(b.wideTopic("1=1", ""), 25, message.Properties{})
		bystander, _ := b.Lookup(model.Path{Name: "bystander"})
		later := message.Properties{ScheduledAt: start.Add(message.Day)}
		return []Command{busy, &Transaction{Sends: []Send{*busy, *sendOf(bystander.ID, 1, later)}}}
	},
	"a batch of sessions with ids": func(b *bulk) []Command {
		send := &Send{Entity: b.create("q", func(s *model.Settings) { s.RequiresSession, s.RequiresDuplicateDetection = true, true })}
		for i := range 25_000 {
			id := message.StringValue(fmt.Sprint(i))
			send.Messages = append(send.Messages, sendOf(0, 1, message.Properties{MessageID: id, SessionID: id, TimeToLive: message.Hour}).Messages...)
		}
		return []Command{send}
	},
	"the longest batch": func(b *bulk) []Command {
		return []Command{sendOf(b.create("q", nil), 1<<17, message.Properties{MessageID: message.StringValue(strings.Repeat("0", 32))})}
	},
	"a cycle of forwards": func(b *bulk) []Command {
		topic := b.createTopic(model.DropUnmatched)
		for i := range 8 {
			b.do(start, b.subscribe(fmt.Sprint(i), func(s *model.Settings) { s.ForwardTo = "t" }))
		}
		return []Command{sendOf(topic, 1, message.Properties{})}
	},
	"large scheduled messages": func(b *bulk) []Command {
		properties := withManyProperties()
		properties.ScheduledAt = start + 1
		b.do(start, sendOf(b.create("q", nil), 400, properties))
		return nil
	},
	"scheduled messages of a wide topic": func(b *bulk) []Command {
		b.do(start, sendOf(b.wideTopic("1=1", ""), 30, message.Properties{ScheduledAt: start + 1}))
		return nil
	},
	"cancelling schedules": func(b *bulk) []Command {
		send := sendOf(b.create("q", nil), 25_000, message.Properties{ScheduledAt: start.Add(message.Day)})
		send.Numbered = true
		return []Command{&CancelScheduled{send.Entity, b.do(start, send).Outcomes[0].Result.Value.([]int64)}}
	},
	"a transaction that modifies": func(b *bulk) []Command {
		queue, tokens := b.lockAll(100, withManyProperties())
		all := new(Transaction)
		for _, token := range tokens {
			all.Settles = append(all.Settles, Settle{Queue: queue, Token: token, Disposition: model.Defer, Modify: withText(8).User})
		}
		return []Command{all}
	},
	"settlements that modify": func(b *bulk) (commands []Command) {
		queue, tokens := b.lockAll(100, withManyProperties())
		for _, token := range tokens {
			commands = append(commands, &Settle{Queue: queue, Token: token, Disposition: model.Defer, Modify: withText(8).User})
		}
		return commands
	},
	"closing a session with many locks": func(b *bulk) []Command {
		b.lockAll(50_000, message.Properties{SessionID: message.StringValue("s")})
		return []Command{&Detach{2, 50_000}}
	},
	"taking over a session with many locks": func(b *bulk) []Command {
		queue, _ := b.lockAll(50_000, message.Properties{SessionID: message.StringValue("s")})
		holder := b.lease(b.epoch).receiver(2)
		holder.takeover = takeoverFacts{nonExclusive: true, sessionLock: 1}
		successor := &Attach{Receiver: 3, Queue: queue, Session: model.NamedSession, SessionID: "s", NonExclusive: true, Token: holder.sessionToken()}
		return []Command{successor, &Detach{2, 50_000}}
	},
	"deleting a queue with many receivers": func(b *bulk) []Command { return []Command{&DeleteEntity{b.holdSessions(10_000)}} },
	"disabling a queue with many receivers": func(b *bulk) []Command {
		info, _ := b.Entity(b.holdSessions(10_000))
		info.Settings.Status = model.Disabled
		return []Command{&UpdateEntity{info.ID, info.Revision, info.Settings}}
	},
	"the death of a node with every temporary queue": func(b *bulk) []Command {
		var creates []Command
		for i := range model.MaxTemporaryEntities {
			creates = append(creates, &CreateTemporary{UseID(i), model.Queue, [16]byte{byte(i), byte(i >> 8)}})
		}
		b.do(start, creates...)
		return []Command{&EndLease{b.epoch}}
	},
	"picks of many selectors beside a plain receiver": func(b *bulk) (picks []Command) {
		const selectors, each = 1000, 50
		queue := QueueID{Entity: b.create("q", nil)}
		commands := []Command{sendOf(queue.Entity, selectors*each, message.Properties{})}
		for i := range selectors {
			pick := &Pick{Receiver: ReceiverID(10 + i), Queue: queue}
			for n := range each {
				pick.Messages = append(pick.Messages, Picked{Sequence: int64(1 + i*each + n)})
			}
			commands, picks = append(commands, &Attach{Receiver: pick.Receiver, Queue: queue, Selecting: true}, &Credit{pick.Receiver, each}), append(picks, pick)
		}
		b.do(start, append(commands, &Attach{Receiver: 2, Queue: queue})...)
		return append(picks, &Credit{2, each})
	},
	"deleting a wide topic": func(b *bulk) []Command { return []Command{&DeleteEntity{b.wideTopic("1=1", "")}} },
	"creating and deleting many rules": func(b *bulk) []Command {
		topic := b.createTopic(model.DropUnmatched)
		var rules []filter.Rule
		for i := range 10_000 {
			rules = append(rules, filter.Rule{Name: fmt.Sprint(i), Kind: filter.Correlation, Correlation: filter.CorrelationFilter{To: message.StringValue("a")}})
		}
		b.do(start, b.subscribe("first", nil, rules...))
		return []Command{&DeleteEntity{topic + 1}, b.subscribe("second", nil, rules...)}
	},
}

// runBeside applies a load while a bystander sends to its own queue in every entry. It returns the number
// of entries, the most work and time that one took, and the most entries that the bystander waited.
func runBeside(t testing.TB, load heavyLoad) (entries int, work int64, slowest time.Duration, waited int) {
	b := newBulk(t)
	bystander := b.create("bystander", nil)
	b.do(start, &Attach{Receiver: 1, Queue: QueueID{Entity: bystander}}, &Credit{1, 1 << 40})
	commands, sentAt := load(b), []int(nil)
	for due, pending := start, true; pending && due <= start+1; entries++ {
		sentAt = append(sentAt, entries)
		entry := b.entry(start+1, append(commands, sendOf(bystander, 1, message.Properties{}))...)
		began := time.Now()
		effects := b.apply(b.index+1, 1, entry)
		commands, work, slowest = nil, max(work, b.work), max(slowest, time.Since(began))
		for _, outcome := range effects.Outcomes {
			if outcome.Result.Err != nil {
				t.Fatal(outcome.Result.Err)
			}
		}
		for _, grant := range effects.Grants {
			if grant.Receiver == 1 {
				sentAt = sentAt[1:]
			}
		}
		// A new generation ends the bystander's lease with all others.
		if b.lease(b.epoch) != nil {
			waited = max(waited, len(sentAt))
		}
		due, pending = b.NextDeadline()
	}
	return entries, work, slowest, waited
}

func TestNoEntryDoesMoreThanItsBudget(t *testing.T) {
	const budget = timerPhaseWork + taskPhaseWork + commandPhaseWork + dispatchPhaseWork
	for name, load := range heavyLoads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if entries, work, _, waited := runBeside(t, load); entries < 4 || work > budget || waited > 1 {
				t.Errorf("it took %d entries, one did %d of work, and a bystander waited for %d", entries, work, waited)
			}
		})
	}
}

// BenchmarkSlowestEntry holds the prices of the meter against the clock.
func BenchmarkSlowestEntry(b *testing.B) {
	for name, load := range heavyLoads {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				entries, work, slowest, _ := runBeside(b, load)
				b.ReportMetric(float64(entries), "entries")
				b.ReportMetric(float64(work)/1e6, "metered-ms")
				b.ReportMetric(slowest.Seconds()*1e3, "slowest-ms")
			}
		})
	}
}

func TestAReaderThatWaitsSeesWholeSendsOnly(t *testing.T) {
	const batch, sends = 7, 5
	b := newBulk(t)
	topic := b.wideTopic("1=1", "")
	b.apply(b.index+1, 1, b.entry(start, slices.Repeat([]Command{sendOf(topic, batch, message.Properties{})}, sends)...))
	seen := map[int]bool{}
	for b.Tasks() > 0 {
		b.apply(b.index+1, 1, SealEntry(start))
		if copies := b.ready.Len(); !b.Placing(topic) {
			if seen[copies] = true; copies%(batch*model.MaxSubscriptions) != 0 {
				t.Fatalf("a reader saw %d copies", copies)
			}
		}
	}
	if len(seen) != sends+1 {
		t.Errorf("a reader got its turn only at %v", seen)
	}
}

func TestGrowthStopsWithinTheMemoryBudget(t *testing.T) {
	const budget = 24 << 20
	for name, load := range map[string]heavyLoad{
		"copies": func(b *bulk) []Command { return []Command{sendOf(b.wideTopic("1=1", ""), 5, message.Properties{})} },
		"schedules that become copies": func(b *bulk) []Command {
			return []Command{sendOf(b.wideTopic("1=1", ""), 500, message.Properties{ScheduledAt: start + 1})}
		},
		"a cycle of forwards": func(b *bulk) []Command {
			topic := b.createTopic(model.DropUnmatched)
			for i := range 30 {
				b.do(start, b.subscribe(fmt.Sprint(i), func(s *model.Settings) { s.ForwardTo = "t" }))
			}
			return []Command{sendOf(topic, 1, message.Properties{})}
		},
		"locks that are never settled": func(b *bulk) []Command {
			queue := QueueID{Entity: b.create("q", nil)}
			b.do(start, &Attach{Receiver: 1, Queue: queue}, &Credit{1, 1 << 40})
			return []Command{sendOf(queue.Entity, 5000, message.Properties{})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBulk(t)
			bystander := b.create("bystander", nil)
			b.do(start, &SetMemoryBudget{Bytes: budget, Node: "n3"})
			commands := load(b)
			var refusal *model.Error
			for sends := 0; refusal == nil && sends < 1000; sends++ {
				refusal = b.try(start, commands...).Outcomes[0].Result.Err
				b.settleDown(1, start+1)
			}
			if !refusal.LacksMemory() || refusal.Code != model.QuotaExceeded || !strings.Contains(refusal.Text, "memory on node n3") || b.memory > budget*6/10 || b.MemoryBytes() > budget*3/4 {
				t.Fatalf("the state took %d bytes, and the refusal is %v", b.memory, refusal)
			}
			b.do(start, sendOf(bystander, 1000, message.Properties{}))
			requireNothingLeaks(b.replica, 1)
		})
	}
}

func TestTheRulesOfOneSendHaveALimit(t *testing.T) {
	b := newBulk(t)
	topic := b.wideTopic("text LIKE '%keyword#%'", "")
	b.apply(b.index+1, 1, b.entry(start, sendOf(topic, 1000, withText(700))))
	b.apply(b.index+1, 1, SealEntry(start))
	// As if it had run for that long.
	b.running[b.lastTask].(*arrival).fanOut.ruleWork = maxRuleWorkPerSend
	if err := b.apply(b.index+1, 1, SealEntry(start)).Outcomes[0].Result.Err; err == nil || !strings.Contains(err.Text, "10 seconds") {
		t.Fatalf("got %v", err)
	}
}

// Forwards and sends share their target's lane, where each source has one task at a time.
func TestASendWaitsForOneTurnOfEachSourceThatForwardsToItsQueue(t *testing.T) {
	const sources, backlog = 10, 2000
	b := newBulk(t)
	target := b.entities[b.create("target", nil)]
	var forwards []Command
	for i := range sources {
		info, _ := b.Entity(b.create(fmt.Sprint("source-", i), nil))
		b.do(start, sendOf(info.ID, backlog, message.Properties{}))
		info.Settings.ForwardTo = "target"
		forwards = append(forwards, &UpdateEntity{info.ID, info.Revision, info.Settings})
	}
	b.do(start, forwards...)
	send := sendOf(target.id, 1, message.Properties{})
	send.Numbered = true
	for range 5 {
		// Whatever is forwarded in the entry that carries the send may come before it is looked at.
		outcomes := b.apply(b.index+1, 1, b.entry(start, send)).Outcomes
		before := target.lastSequence
		for len(outcomes) == 0 || outcomes[0].Unfinished {
			outcomes = b.apply(b.index+1, 1, SealEntry(start)).Outcomes
		}
		if ahead := outcomes[0].Result.Value.([]int64)[0] - before - 1; ahead > sources*messagesPerTurn {
			t.Fatalf("%d forwarded messages went first", ahead)
		}
	}
	for _, update := range forwards {
		if left := b.entities[update.(*UpdateEntity).Entity].backlog; left == 0 || left > backlog-messagesPerTurn {
			t.Errorf("a source has %d messages left, so they did not all take turns with the sends", left)
		}
	}
}
