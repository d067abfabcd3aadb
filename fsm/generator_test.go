package fsm

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"raftbus/fsm/filter"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// generator makes entries of plausible commands, by looking at a replica that applies them.
type generator struct {
	*rand.Rand
	r      *replica
	now    message.Time
	term   uint64
	lastID uint64
	locks  []scenarioLock
}

func newGenerator(random *rand.Rand, r *replica) *generator {
	return &generator{Rand: random, r: r, now: start, term: 1}
}

func pick[T any](g *generator, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[g.IntN(len(choices))]
	}
	return choice
}

func (g *generator) chance(oneIn int) bool { return g.IntN(oneIn) == 0 }

func (g *generator) seconds(most int) message.Duration {
	return message.Duration(1+g.IntN(most)) * message.Second
}

func (g *generator) learn(effects *Effects) {
	for _, grant := range effects.Grants {
		if r := g.r.leases[grant.Epoch].receiver(grant.Receiver); r != nil {
			g.locks = append(g.locks, scenarioLock{r.queueID, grant.Envelope.Token})
		}
	}
	for row := range g.r.unready.From(table.Key{}) {
		if row.Value.waitState == waitLocked && row.Value.flags&wasDeferred != 0 {
			q := g.r.queueOfRun(row.Key.Run)
			g.locks = append(g.locks, scenarioLock{QueueID{q.entity.id, q.sub}, newLockToken(row.Value.lock, int64(row.Key.Number))})
		}
	}
}

// entry also returns the commands that will have an outcome.
func (g *generator) entry() ([]byte, []Command) {
	// The leader's clock may go back; the machine's must not.
	g.now += message.Time(g.IntN(700) - 100)
	if g.chance(60) {
		g.term++
	}
	from := g.r.lease(pick(g, g.r.Leases()...).Epoch)
	if open := g.r.Fetches(); len(open) > 0 && g.chance(3) {
		return SealEntry(g.now, pick(g, g.r.finishFetches(), encodeBatch(0, 0, &FinishFetch{pick(g, open...).ID}))), nil
	}
	if g.r.tasks.Len() > 8 && !g.chance(4) {
		return SealEntry(g.now), nil
	}
	if from == nil || g.chance(25) {
		return SealEntry(g.now, encodeBatch(0, 0, g.leaderCommand(from))), nil
	}
	var commands []Command
	for range g.IntN(5) {
		commands = append(commands, g.commands(from)...)
	}
	batch := encodeBatch(from.Epoch, from.applied+1, commands...)
	if g.chance(5) {
		gap := encodeBatch(from.Epoch, from.applied+2, commands...)
		return SealEntry(g.now, gap, batch, batch), commands
	}
	return SealEntry(g.now, batch), commands
}

func (g *generator) leaderCommand(of *lease) Command {
	switch roll := g.IntN(20); {
	case of == nil || roll < 8:
		return &Register{Node: pick(g, "n1", "n2", "n3"), Nonce: [16]byte{byte(g.IntN(3))}}
	case roll < 16:
		return &Suspend{of.Epoch}
	case roll < 19:
		return &EndLease{of.Epoch}
	default:
		return &NewGeneration{Generation: g.r.generation + 1, PauseTimers: g.chance(2)}
	}
}

func (g *generator) commands(from *lease) []Command {
	var before []Command
	// A cycle of forwards can make more messages than the audit of every entry has time for.
	if crowded := slices.MaxFunc(append(sortedValues(g.r.entities), &entity{}), byBacklog); crowded.backlog > 500 {
		return []Command{&DeleteEntity{crowded.id}}
	}
	if len(g.r.entities) < 6 || g.chance(12) {
		return []Command{g.management()}
	}
	if g.r.version >= Version2 && g.chance(12) {
		return []Command{g.use(from)}
	}
	if g.r.archived.Len() > 0 && g.chance(12) {
		return []Command{g.onArchive()}
	}
	if g.r.version >= Version2 && g.chance(25) {
		resubmit := g.resubmit(&before)
		return append(before, resubmit)
	}
	if g.r.version >= Version2 && g.chance(400) {
		return []Command{forwardingQueue("ping", "pong"), forwardingQueue("pong", "ping")}
	}
	r := pick(g, slices.Collect(from.receivers.from(0))...)
	var command Command
	switch roll := g.IntN(100); {
	case roll < 30:
		command = g.send(&before)
	case roll < 60 && len(g.locks) > 0:
		command = g.settle()
	case roll < 65:
		command = g.transaction(r, &before)
	case roll < 72:
		command = g.other()
	case roll < 75:
		command = g.fetch(r)
	case roll < 83 || r == nil:
		return g.attach()
	default:
		command = g.onReceiver(r, &before)
	}
	if g.r.version >= Version2 && g.chance(12) {
		before = append(before, &MarkCold{g.r.lastBlob + model.BlobID(g.IntN(4))})
	}
	return append(before, command)
}

// forwardingQueue is for a cycle of forwards. Random settings make one too seldom for every run to reach the limit on hops.
func forwardingQueue(name, target string) Command {
	create := &CreateEntity{Definition: model.Definition{Path: model.Path{Name: name}, Settings: model.DefaultSettings(model.Premium)}, AnyTarget: true}
	create.Settings.ForwardTo = target
	return create
}

func byBacklog(a, b *entity) int { return cmp.Compare(a.backlog, b.backlog) }

func (g *generator) entity(kinds ...model.Kind) *entity {
	all := slices.DeleteFunc(sortedValues(g.r.entities), func(e *entity) bool { return len(kinds) > 0 && !slices.Contains(kinds, e.kind) })
	if len(all) == 0 {
		return &entity{}
	}
	return pick(g, all...)
}

func (g *generator) queue() QueueID {
	return QueueID{g.entity().id, pick(g, model.Main, model.Main, model.Main, model.Main, model.DeadLetterQueue, model.DeadLetterQueue, model.TransferDeadLetterQueue)}
}

func (g *generator) name() string { return pick(g, "a", "b", "c", "d", "e", "F") }

func (g *generator) vary(kind model.Kind, s model.Settings) model.Settings {
	s.LockDuration, s.MaxDeliveryCount = g.seconds(20), int32(1+g.IntN(4))
	s.MaxSizeInMegabytes = pick[int64](g, 1, 1024)
	s.DefaultMessageTimeToLive = pick(g, message.Forever, message.Forever, g.seconds(60))
	s.AutoDeleteOnIdle = pick(g, message.Forever, message.Forever, message.Forever, g.seconds(60))
	s.DuplicateDetectionHistoryTimeWindow = g.seconds(20)
	s.DeadLetteringOnMessageExpiration, s.DeadLetteringOnFilterEvaluationExceptions = g.chance(2), !g.chance(4)
	s.RetryBackoffMin = pick(g, 0, g.seconds(2))
	s.RetryBackoffMax = 3 * s.RetryBackoffMin
	if s.Status = model.Active; g.chance(8) {
		s.Status = pick(g, model.Disabled, model.SendDisabled, model.ReceiveDisabled)
	}
	if kind == model.Topic {
		s.Unmatched = pick(g, model.DropUnmatched, model.DeadLetterUnmatched, model.RejectUnmatched)
	} else {
		s.ForwardTo, s.ForwardDeadLetteredMessagesTo = pick(g, "", "", g.name()), pick(g, "", "", "", g.name())
		s.Archive = g.archiveSetting()
	}
	if kind != model.Subscription && g.chance(5) {
		s.AccessRules = []model.AccessRule{{Name: g.name(), Rights: model.SendRight, PrimaryKey: "p", SecondaryKey: "s"}}
	}
	return s
}

// ruleETag is now and then that of $Default, which any other rule refuses.
func (g *generator) ruleETag() string {
	if g.r.version < Version2 || g.r.index%4 != 0 {
		return ""
	}
	return RuleETag(filter.Rule{Kind: filter.True})
}

func (g *generator) rule() filter.Rule {
	return pick(g, parseRules([]string{
		"all: 1=1", "red: color = 'red'", "many: qty > 2 => SET qty = 6 / (qty - 3); SET id = newid()", "typo: color > 1",
		"selector: jms:qty BETWEEN 1 AND 3 AND color <> 1", "blue: correlation color=blue", "rehome: qty = 1 => SET sys.SessionId = 'made'; SET sys.TimeToLive = '00:00:05'",
	})...)
}

func (g *generator) management() Command {
	e := g.entity()
	switch roll := g.IntN(20); {
	case roll < 9 || e.id == 0:
		kind := pick(g, model.Queue, model.Queue, model.Topic, model.Subscription, model.Subscription)
		create := &CreateEntity{Definition: model.Definition{Kind: kind, Path: model.Path{Name: g.name()}, Settings: model.DefaultSettings(model.Premium)}, AnyTarget: true}
		create.Settings.RequiresSession = kind != model.Topic && g.chance(3)
		create.Settings.RequiresDuplicateDetection = kind != model.Subscription && g.chance(3)
		create.Settings.EnablePartitioning = g.chance(4)
		create.Settings = g.vary(kind, create.Settings)
		if kind == model.Subscription {
			create.Path, create.Rules = model.Path{Name: g.entity(model.Topic).name, Subscription: g.name()}, pick(g, nil, []filter.Rule{g.rule()})
			if g.chance(10) {
				// Only a cycle is likely to reach the limit on hops.
				create.Settings.ForwardTo = create.Path.Name
			}
		}
		return create
	case roll < 13:
		return &UpdateEntity{e.id, e.revision, g.vary(e.kind, e.settings)}
	case roll < 14:
		return &DeleteEntity{e.id}
	case roll < 17:
		return &PutRule{g.entity(model.Subscription).id, g.rule(), g.chance(4), g.ruleETag()}
	case roll < 18:
		return &DeleteRule{g.entity(model.Subscription).id, pick(g, filter.DefaultRuleName, g.rule().Name), g.ruleETag()}
	case g.r.version >= Version2 && g.chance(4):
		return g.accessChange()
	case g.r.version >= Version2 && g.chance(2):
		// Budgets near the present use refuse some of what follows, and not all.
		return pick[Command](g, &SetMemoryBudget{}, &SetMemoryBudget{Bytes: g.r.MemoryBytes() + int64(g.IntN(40_000)) - 4000},
			&SetSizeLimit{}, &SetSizeLimit{}, &SetSizeLimit{g.r.LiveBytes() + int64(g.IntN(2000))},
			&SetDiskFull{}, &SetDiskFull{}, &SetDiskFull{"n1"}, &RewindTime{g.now.Add(-3 * message.Second)})
	default:
		root := model.AccessRule{Name: model.RootRuleName, Rights: model.AllRights, PrimaryKey: g.name(), SecondaryKey: "s"}
		return pick[Command](g, &Initialize{PrimaryKey: "p", SecondaryKey: "s", Seed: g.Uint64()}, &ResumeTimers{}, &RaiseVersion{1},
			&SetAccessRules{g.r.namespace.Revision, []model.AccessRule{root}}, &SetClusterValue{Key: g.name(), Value: []byte(g.name()), Conditional: g.chance(2)})
	}
}

var largeBody = make([]byte, 2*PartSize+10)

func (g *generator) payload(data []byte, before *[]Command) Payload {
	if len(data) <= PartSize {
		return Payload{Inline: data}
	}
	g.lastID++
	for part := range slices.Chunk(data, PartSize) {
		*before = append(*before, &Stage{UploadID(g.lastID), part})
	}
	if g.chance(6) {
		*before = append(*before, &Unstage{UploadID(g.lastID)})
	}
	return Payload{Upload: UploadID(g.lastID)}
}

func (g *generator) body() []byte {
	if g.chance(60) {
		return largeBody
	}
	return largeBody[:g.IntN(20)]
}

func (g *generator) send(before *[]Command) *Send {
	send := &Send{Entity: g.entity(model.Queue, model.Topic).id, Numbered: g.chance(4)}
	if g.chance(5) {
		send.Via = g.entity(model.Queue).id
	}
	if g.chance(10) {
		send.Reserved = int64(g.IntN(30))
	}
	for range 1 + g.IntN(3) {
		m := message.Message{Body: g.body(), Properties: message.Properties{
			MessageID: message.StringValue(fmt.Sprint(g.IntN(30))), TimeToLive: pick(g, 0, 0, 0, g.seconds(10)),
			ScheduledAt: pick(g, 0, 0, 0, g.now.Add(g.seconds(10))),
			User: []message.Property{
				{Name: "color", Value: message.StringValue(pick(g, "red", "blue", "green"))},
				{Name: "qty", Value: message.IntValue(message.Int32, int64(g.IntN(6)))},
			},
		}}
		if !g.chance(6) {
			m.SessionID = message.StringValue(pick(g, "", "s", "S", "t"))
		}
		send.Messages = append(send.Messages, g.payload(message.Append(nil, &m), before))
	}
	if g.chance(100) {
		send.Messages = append(send.Messages, Payload{Inline: []byte{0, 0, 0, 0, 0xff}})
	}
	return send
}

func (g *generator) lock() scenarioLock {
	if len(g.locks) == 0 {
		return scenarioLock{}
	}
	at := len(g.locks) - 1 - g.IntN(min(len(g.locks), 6))
	lock := g.locks[at]
	if !g.chance(8) {
		g.locks = slices.Delete(g.locks, at, at+1)
	}
	return lock
}

func (g *generator) settle() *Settle {
	lock := g.lock()
	settle := &Settle{Queue: lock.queue, Token: lock.token, Disposition: model.Disposition(g.IntN(int(model.Release) + 1))}
	settle.Note = g.archiveNote()
	if g.chance(3) {
		settle.Modify = []message.Property{{Name: pick(g, "qty", model.RetryAfter, model.DeadLetterReason), Value: message.IntValue(message.Int32, int64(g.IntN(4)))}}
	}
	return settle
}

func (g *generator) cancel() *CancelScheduled {
	for row := range g.r.unready.From(table.Key{}) {
		if row.Value.waitState == waitScheduled && g.chance(3) {
			return &CancelScheduled{model.EntityID(row.Key.Run >> 2), []int64{int64(row.Key.Number)}}
		}
	}
	return &CancelScheduled{g.entity().id, []int64{int64(g.IntN(5))}}
}

func (g *generator) transaction(r *receiver, before *[]Command) Command {
	all := new(Transaction)
	for range g.IntN(3) {
		all.Sends = append(all.Sends, *g.send(before))
	}
	for range g.IntN(3) {
		all.Settles = append(all.Settles, *g.settle())
	}
	if r != nil && r.session != 0 {
		all.States = append(all.States, SetSessionState{r.id, g.payload(g.body(), before), g.chance(4)})
	}
	if g.chance(4) {
		all.Cancels = append(all.Cancels, *g.cancel())
	}
	return all
}

func (g *generator) other() Command {
	lock := g.lock()
	sweep := &Sweep{
		Queue: g.queue(), Action: pick(g, model.Purge, model.Redrive, model.Redrive, model.BatchDelete), DryRun: g.chance(5), Most: g.IntN(5),
		Where: pick(g, "", "color = 'red'", "color > 1"),
	}
	for row := range g.r.ready.From(table.Key{}) {
		if q := g.r.queueOfRun(row.Key.Run); q.sub == model.DeadLetterQueue && g.chance(8) {
			sweep.Queue = QueueID{q.entity.id, q.sub}
		}
	}
	moved := message.Message{Properties: message.Properties{SessionID: pick(g, message.Value{}, message.StringValue("a"))}, Body: []byte("moved")}
	place := &Place{g.queue(), []Payload{{Inline: message.Append(nil, &moved)}}}
	return pick[Command](g, sweep, sweep, sweep, place, g.cancel(), &RenewLocks{lock.queue, []model.LockToken{lock.token}},
		&Touch{g.entity().id}, &Reserve{g.entity().id, 2}, &Noop{})
}

func (g *generator) fetch(r *receiver) Command {
	fetch := &ReceiveDeferred{Queue: g.queue(), Deleting: g.chance(5)}
	if r != nil {
		fetch.Receiver = r.id
	}
	for row := range g.r.unready.From(table.Key{}) {
		if row.Value.waitState == waitDeferred && (fetch.Sequences == nil || g.chance(3)) {
			fetch.Queue = QueueID{model.EntityID(row.Key.Run >> 2), model.SubQueue(row.Key.Run & 3)}
			fetch.Sequences = []int64{int64(row.Key.Number)}
		}
	}
	return fetch
}

func (g *generator) attach() []Command {
	g.lastID++
	attach := &Attach{Receiver: ReceiverID(g.lastID), Queue: g.queue(), Deleting: g.chance(6), SessionID: pick(g, "", "s", "S", "t")}
	if e := g.r.entities[attach.Queue.Entity]; e != nil && e.queues[attach.Queue.Sub].hasSessions() {
		attach.Session = pick(g, model.NamedSession, model.NextSession)
		attach.NonExclusive = g.r.version >= Version2 && g.chance(2)
	}
	for row := range g.r.sessions.From(table.Key{}) {
		if holder := g.r.entities[row.Value.entity].receivers.get(row.Value.holder); holder != nil && holder.takeover.nonExclusive && g.chance(2) {
			attach.Queue, attach.Session, attach.SessionID = holder.queueID, model.NamedSession, row.Value.name
			attach.NonExclusive, attach.Token = true, holder.sessionToken()
		}
	}
	if g.r.version >= Version2 {
		attach.Selecting, attach.KeepLocks = g.chance(3), g.chance(4)
	}
	return []Command{attach, &Credit{attach.Receiver, uint64(g.IntN(6))}}
}

func (g *generator) onReceiver(r *receiver, before *[]Command) Command {
	if r.selecting && !g.chance(3) {
		return g.selection(r)
	}
	used := r.granted - min(r.granted, uint64(g.IntN(3)))
	switch roll := g.IntN(10); {
	case r.awaitsDetach():
		return &Detach{r.id, used}
	case roll < 5:
		return &Credit{r.id, r.granted + uint64(g.IntN(8))}
	case roll < 6:
		return &Recall{r.id, used}
	case roll < 8 && r.session != 0:
		return &SetSessionState{r.id, g.payload(g.body(), before), g.chance(4)}
	case roll < 9:
		return &RenewSession{r.id}
	default:
		return &Detach{r.id, used}
	}
}
