package group

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"raftbus/cluster/host"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

var (
	simulationSeeds = flag.Uint64("simulation.seeds", 2000, "how many seeds TestSimulation runs")
	simulationFirst = flag.Uint64("simulation.first", 0, "the first seed of TestSimulation")
)

// TestSimulation drives the real streams and state machine through a made-up log and network, on one
// goroutine and without a clock, so that a seed always gives the same run. Proposals are lost, repeated
// and reordered; leaders change; nodes lag, restart, install snapshots, and lose their leases.
func TestSimulation(t *testing.T) {
	var reached simulationTally
	for seed := *simulationFirst; seed < *simulationFirst+*simulationSeeds; seed++ {
		if err := simulate(seed, &reached, nil); err != nil {
			t.Fatalf("seed %d: %v\nrepeat it with -run TestSimulation -simulation.first %d -simulation.seeds 1", seed, err, seed)
		}
	}
	t.Logf("%+v", reached)
	if *simulationSeeds >= 100 && min(reached.acknowledged, reached.unknownButStored, reached.completed, reached.redelivered) == 0 {
		t.Errorf("the runs never reached some state: %+v", reached)
	}
}

func TestSimulationNoticesPlantedBugs(t *testing.T) {
	for name, plant := range map[string]func(*simulation){
		"a resent command is applied again": func(s *simulation) {
			if len(s.sends) > 0 && s.IntN(20) == 0 {
				s.proposed = append(s.proposed, Unnumbered(nil, s.sends[len(s.sends)-1].command))
			}
		},
		"a send is acknowledged before its commit": func(s *simulation) {
			for _, send := range s.sends {
				send.acknowledged = true
			}
		},
	} {
		caught := false
		for seed := uint64(0); seed < 50 && !caught; seed++ {
			caught = simulate(seed, new(simulationTally), plant) != nil
		}
		if !caught {
			t.Errorf("not noticed: %s", name)
		}
	}
}

type simulationTally struct{ acknowledged, unknownButStored, completed, redelivered int }

type simulatedEntry struct {
	term uint64
	data []byte
}

type simulation struct {
	*rand.Rand
	now   message.Time
	term  uint64
	log   []simulatedEntry
	nodes []*simulatedNode
	// network holds batches on their way to the leader, and proposed those that it has not committed.
	network, proposed [][]byte
	sends             []*simulatedSend
	model             queueModel
	plant             func(*simulation)
	problem           error
}

type simulatedSend struct {
	command *fsm.Send
	body    string
	stream  *Stream
	answers int
	// acknowledged is false for a send whose outcome is unknown.
	acknowledged bool
}

var simulatedQueue = fsm.QueueID{Entity: 1}

func (s *simulation) require(holds bool, format string, arguments ...any) {
	if !holds && s.problem == nil {
		s.problem = fmt.Errorf(format, arguments...)
	}
}

func simulate(seed uint64, tally *simulationTally, plant func(*simulation)) error {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), now: 1_800_000_000_000, term: 1, plant: plant}
	s.model = queueModel{simulation: s, machine: fsm.New(nil), messages: map[model.BlobID]*modelMessage{}, byBody: map[string]*modelMessage{}}
	settings := model.DefaultSettings(model.Premium)
	settings.LockDuration, settings.MaxDeliveryCount = 5*message.Second, 1000
	s.proposed = [][]byte{Unnumbered(nil, &fsm.CreateEntity{Definition: model.Definition{Path: model.Path{Name: "orders"}, Settings: settings}})}
	s.commit()
	for i := range 3 {
		s.nodes = append(s.nodes, &simulatedNode{simulation: s, name: fmt.Sprint("n", i)})
		s.nodes[i].restart()
	}
	for step := 0; step < 250 && s.problem == nil; step++ {
		s.step()
	}
	s.heal()
	s.model.checkEnd(tally)
	return s.problem
}

func (s *simulation) step() {
	n := s.nodes[s.IntN(len(s.nodes))]
	switch roll := s.IntN(200); {
	case roll < 45:
		n.act()
	case roll < 80:
		n.transmit()
	case roll < 120:
		s.deliver(true)
	case roll < 145:
		s.commit()
	case roll < 183:
		n.catchUp(1 + s.IntN(4))
	case roll < 188:
		n.position = cursor{streams: n.streams}
	case roll < 191:
		s.changeLeader()
	case roll < 194:
		n.saved = snapshotOf(n.machine)
	case roll < 195:
		n.restart()
	case roll < 196:
		n.install(s.nodes[s.IntN(len(s.nodes))])
	case roll < 197:
		n.streams.end(n.streams.current.Load(), "it timed out")
	case roll < 198:
		s.proposed = append(s.proposed, Unnumbered(nil, &fsm.EndLease{Epoch: n.streams.current.Load().Epoch()}))
	default:
		s.proposed = append(s.proposed, Unnumbered(nil, &fsm.Suspend{Epoch: n.streams.current.Load().Epoch()}))
	}
}

// deliver hands the leader the oldest batch on the network, or with faults any batch, any number of times.
func (s *simulation) deliver(faults bool) {
	if len(s.network) == 0 {
		return
	}
	at := 0
	if faults && s.IntN(8) == 0 {
		at = s.IntN(len(s.network))
	}
	batch := s.network[at]
	if !faults || s.IntN(10) > 0 {
		s.network = slices.Delete(s.network, at, at+1)
	}
	if !faults || s.IntN(15) > 0 {
		s.proposed = append(s.proposed, batch)
	}
	if faults && s.plant != nil {
		s.plant(s)
	}
}

func (s *simulation) commit() {
	s.now += message.Time(s.IntN(600))
	count := len(s.proposed) - s.IntN(len(s.proposed)+1)/3
	entry := simulatedEntry{s.term, fsm.SealEntry(s.now, s.proposed[:count]...)}
	s.log, s.proposed = append(s.log, entry), s.proposed[count:]
	s.model.apply(entry)
}

// changeLeader loses what was not committed. Batches that are still on the network may reach the new leader.
func (s *simulation) changeLeader() {
	s.term++
	s.now -= message.Time(s.IntN(1000))
	s.proposed = s.proposed[:s.IntN(len(s.proposed)+1)]
	for _, n := range s.nodes {
		n.position = cursor{streams: n.streams}
	}
}

// heal ends the faults. Every command must then get its answer, and the replicas must agree.
func (s *simulation) heal() {
	s.network, s.proposed = nil, nil
	s.changeLeader()
	for range 8 {
		for _, n := range s.nodes {
			n.catchUp(len(s.log))
			n.transmit()
		}
		for len(s.network) > 0 {
			s.deliver(false)
		}
		for s.commit(); len(s.proposed) > 0; {
			s.commit()
		}
	}
	hash := s.model.machine.Snapshot().Hash()
	for _, n := range s.nodes {
		n.catchUp(len(s.log))
		s.require(len(n.streams.current.Load().numbered) == 0, "%s still has commands pending", n.name)
		s.require(n.machine.Snapshot().Hash() == hash, "%s has another state", n.name)
	}
}

// simulatedNode is the real streams with no Raft, disk or network, and a client that sends, receives and settles.
type simulatedNode struct {
	*simulation
	name     string
	streams  *streams
	machine  *fsm.Machine
	position cursor
	saved    []byte

	attachedTo *Stream
	limit      uint64
	locks      []model.Envelope
}

func snapshotOf(m *fsm.Machine) []byte {
	var buffer bytes.Buffer
	_, _ = m.Snapshot().WriteTo(&buffer)
	return buffer.Bytes()
}

func (n *simulatedNode) restore() {
	n.machine = fsm.New(nil)
	if n.saved != nil {
		var err error
		n.machine, err = fsm.Restore(bytes.NewReader(n.saved), nil)
		n.require(err == nil, "restore: %v", err)
	}
}

// restart forgets the process. Its clients' pending commands get no answer, and the log since its snapshot is applied again.
func (n *simulatedNode) restart() {
	for _, send := range n.sends {
		if n.streams != nil && send.stream.unsent == n.streams.unsent {
			send.answers = max(send.answers, 1)
		}
	}
	env := host.New(slog.New(slog.DiscardHandler), 0)
	n.streams = newStreams(env, n.name, func() uint32 { return fsm.Version1 }, func() error { return ErrUnavailable })
	n.streams.observe(n)
	n.position = cursor{streams: n.streams}
	n.restore()
}

func (n *simulatedNode) install(from *simulatedNode) {
	if from.machine.Index() > n.machine.Index() {
		n.saved = snapshotOf(from.machine)
		n.restore()
		n.streams.end(n.streams.current.Load(), "a snapshot was installed")
	}
}

func (n *simulatedNode) transmit() {
	for batch := n.position.next(); batch != nil; batch = n.position.next() {
		n.network = append(n.network, batch)
	}
}

func (n *simulatedNode) catchUp(most int) {
	for ; most > 0 && n.machine.Index() < uint64(len(n.log)); most-- {
		entry := n.log[n.machine.Index()]
		effects, err := n.machine.Apply(n.machine.Index()+1, entry.term, entry.data)
		if err == nil {
			err = n.streams.announce(effects, func() {})
		}
		n.require(err == nil, "%s: %v", n.name, err)
	}
}

func (n *simulatedNode) StreamEnded(*Stream) {}

func (n *simulatedNode) Applied(s *Stream, effects *fsm.Effects) {
	for _, grant := range effects.Grants {
		if grant.Epoch == s.Epoch() {
			n.model.checkDelivery(grant.Envelope)
			n.locks = append(n.locks, grant.Envelope)
		}
	}
}

func (n *simulatedNode) act() {
	stream := n.streams.current.Load()
	switch roll := n.IntN(10); {
	case n.attachedTo != stream:
		n.attachedTo, n.limit = stream, 3
		stream.Submit(&fsm.Attach{Receiver: 1, Queue: simulatedQueue}, nil)
		stream.Submit(&fsm.Credit{Receiver: 1, Limit: n.limit}, nil)
	case roll < 5 && len(n.locks) > 0:
		n.settle(stream)
		n.limit++
		stream.Submit(&fsm.Credit{Receiver: 1, Limit: n.limit}, nil)
	default:
		send := &simulatedSend{body: fmt.Sprint(len(n.sends)), stream: stream}
		stored := message.Append(nil, &message.Message{Body: []byte(send.body)})
		send.command = &fsm.Send{Entity: simulatedQueue.Entity, Messages: []fsm.Payload{{Inline: stored}}}
		n.sends = append(n.sends, send)
		stream.SubmitBulk(send.command, func(result fsm.Result, err error) {
			send.answers++
			send.acknowledged = send.acknowledged || err == nil
			n.require(result.Err == nil, "send %s was refused: %v", send.body, result.Err)
		})
	}
}

// settle uses a token that may date from before a restart, as a client does that has moved to another node.
func (n *simulatedNode) settle(stream *Stream) {
	lock, disposition := n.locks[0], []model.Disposition{model.Complete, model.Complete, model.Abandon}[n.IntN(3)]
	n.locks = n.locks[1:]
	if disposition == model.Complete {
		n.model.messages[lock.Blob].completeAsked = true
	}
	stream.Submit(&fsm.Settle{Queue: simulatedQueue, Token: lock.Token, Disposition: disposition}, func(result fsm.Result, err error) {
		if err == nil && result.Err == nil {
			n.model.checkSettled(lock, disposition)
		}
	})
}

// queueModel is what a queue must do, told by the log itself and by what the nodes' clients hear.
type queueModel struct {
	*simulation
	machine  *fsm.Machine
	messages map[model.BlobID]*modelMessage
	byBody   map[string]*modelMessage
}

type modelMessage struct {
	order               model.BlobID
	locks               []model.Envelope
	seen, used          map[model.LockToken]bool
	completeAsked, gone bool
}

func (m *queueModel) apply(entry simulatedEntry) {
	effects, err := m.machine.Apply(m.machine.Index()+1, entry.term, entry.data)
	if m.require(err == nil, "apply: %v", err); err != nil {
		return
	}
	for _, part := range effects.Stored {
		var sent message.Message
		_ = message.Decode(part.Data, &sent)
		m.require(m.byBody[string(sent.Body)] == nil, "message %s is stored twice", sent.Body)
		stored := &modelMessage{order: part.Blob, seen: map[model.LockToken]bool{}, used: map[model.LockToken]bool{}}
		m.messages[part.Blob], m.byBody[string(sent.Body)] = stored, stored
	}
	for _, freed := range effects.Freed {
		m.require(m.messages[freed.Blob].completeAsked, "a message was removed that nobody completed")
		m.messages[freed.Blob].gone = true
	}
	for _, grant := range effects.Grants {
		held := m.messages[grant.Envelope.Blob]
		m.require(!held.gone, "a completed message was locked again")
		for _, earlier := range held.locks {
			_, stands := m.machine.LockedUntil(simulatedQueue, earlier.Token)
			m.require(!stands && earlier.Deliveries <= grant.Envelope.Deliveries, "a message has two locks, or its delivery count fell")
		}
		held.locks = append(held.locks, grant.Envelope)
	}
}

func (m *queueModel) checkDelivery(envelope model.Envelope) {
	held := m.messages[envelope.Blob]
	m.require(slices.Contains(held.locks, envelope) && !held.seen[envelope.Token], "a lock was made up, or delivered twice")
	held.seen[envelope.Token] = true
}

func (m *queueModel) checkSettled(lock model.Envelope, disposition model.Disposition) {
	held := m.messages[lock.Blob]
	m.require(!held.used[lock.Token], "a token settled twice")
	held.used[lock.Token] = true
	if disposition == model.Complete {
		m.require(held.gone && held.locks[len(held.locks)-1] == lock, "an acknowledged complete did not end the message")
	}
}

func (m *queueModel) checkEnd(tally *simulationTally) {
	latest := map[*Stream]model.BlobID{}
	for _, send := range m.sends {
		stored := m.byBody[send.body]
		m.require(send.answers == 1, "send %s got %d answers", send.body, send.answers)
		m.require(stored != nil || !send.acknowledged, "the acknowledged message %s is lost", send.body)
		if stored == nil {
			// Nothing later on this stream can have got in.
			latest[send.stream] = ^model.BlobID(0)
			continue
		}
		m.require(stored.order > latest[send.stream], "message %s is out of order, or follows a gap", send.body)
		latest[send.stream] = stored.order
		if send.acknowledged {
			tally.acknowledged++
		} else {
			tally.unknownButStored++
		}
	}
	remaining, _ := m.machine.Peek(simulatedQueue, message.Value{}, 0, len(m.sends)+1)
	left := maps.Clone(m.messages)
	for _, envelope := range remaining {
		m.require(!left[envelope.Blob].gone, "a completed message is still in the queue")
		delete(left, envelope.Blob)
	}
	for _, stored := range left {
		m.require(stored.gone, "a message vanished")
		tally.completed++
		tally.redelivered += len(stored.locks) - 1
	}
}
