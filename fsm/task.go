package fsm

import (
	"bytes"
	"slices"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// From version 2, a command that does not fit into its entry becomes a task. Either it has not started,
// because its lane is busy or the entry's budget is spent, or it has started and returned the rest of its
// work as another command. Tasks are part of the state. Those of one lane run in order, the lanes take
// turns, and the command's node gets the result when the last step is done.

type taskID uint64

type task struct {
	// epoch and number say who waits for the result. They are zero for the machine's own work.
	epoch  Epoch
	number uint64
	lanes  []laneID
	// started tasks are always finished, since stopping one halfway would break all-or-nothing.
	started bool
	// turn is the task's place in turns. It is zero until the task is the first in all its lanes, and while it waits for a fetch.
	turn uint64
	// memory is what the task is charged, and setAside the part of that which is for messages that it has yet to place.
	memory, setAside int64
	// encoded is the command, from ownLayouts if started is set. While a command is in running, this copy is out of date.
	encoded []byte
}

// scheduler is what follows from the table of tasks.
type scheduler struct {
	// lanes lists the tasks of each lane. Key: lane, task. turns lists those that can run. Key: turn.
	lanes table.Table[struct{}]
	turns table.Table[taskID]
	// running holds the decoded commands of started tasks, which change with every step.
	running map[taskID]Command
	// spentBy is the work of each lane in this phase.
	spentBy map[laneID]int64
	// resting lanes have finished placing a send of several steps in this entry, and begin no other in it.
	// A reader that waits for that send therefore always finds an entry that ends with none half placed.
	resting map[laneID]bool
}

// ownCommand is work that the machine sets itself. It is stored in tasks, and never in the log.
type ownCommand interface {
	Command
	lane() laneID
}

// ownLayouts is to the commands of started tasks what commandLayouts is to those of the log.
var ownLayouts = newLayouts([]layout{
	0:  {maker[arrival], Version2},
	1:  {maker[forwarding], Version2},
	2:  {maker[activation], Version2},
	3:  {maker[sweeping], Version2},
	4:  {maker[creating], Version2},
	5:  {maker[CancelScheduled], Version2},
	6:  {maker[closingReceiver], Version2},
	7:  {maker[closingRefused], Version2},
	8:  {maker[closingLease], Version2},
	9:  {maker[resumingLease], Version2},
	10: {maker[startingGeneration], Version2},
	11: {maker[resumingTimers], Version2},
	12: {maker[rewindingEntities], Version2},
	13: {maker[endingUses], Version2},
	14: {maker[resubmitting], Version2},
})

func codeTask(c *codec.Coder, t *task) {
	codec.Uint(c, &t.epoch)
	codeUints(c, &t.number, &t.turn)
	codec.List(c, &t.lanes, codec.Uint)
	codec.Bool(c, &t.started)
	codeInts(c, &t.memory, &t.setAside)
	codec.Bytes(c, &t.encoded)
	if c.Decoding() {
		t.encoded = bytes.Clone(t.encoded)
		_, err := t.decode()
		c.Require(err == nil && len(t.lanes) > 0)
	}
}

func (t *task) decode() (Command, error) {
	if t.started {
		return ownLayouts.decode(codec.Decoder(t.encoded), SupportedVersion)
	}
	return commandLayouts.decode(codec.Decoder(t.encoded), SupportedVersion)
}

func taskKey(id taskID) table.Key { return table.Key{Number: uint64(id)} }

// execute applies a command now, as far as its share goes, and makes a task of what is left. A lane may use
// no more of the phase than is still free, so a busy entity leaves room for the commands behind its own.
func (m *Machine) execute(command Command, from *lease, number uint64) (result Result, finished bool) {
	if m.version < Version2 {
		return command.apply(m, from), true
	}
	var buffer [2]laneID
	lanes := m.lanesOf(command, from, buffer[:0])
	m.spend(commandWork)
	if len(lanes) == 0 {
		if result = command.apply(m, from); result.rest != nil {
			broken("a %T has no lane in which to go on", command)
		}
		return result, true
	}
	waiting := task{number: number}
	if from != nil {
		waiting.epoch = from.Epoch
	}
	_, waiting.started = command.(ownCommand)
	share := (m.phaseLeft() - m.spentBy[lanes[0]]) / 2
	mayRun := share > 0 && !slices.ContainsFunc(lanes, m.isBusy)
	cold := mayRun && m.readsCold(command, from)
	if mayRun && !cold {
		before, outerShareEnd := m.work, m.shareEnd
		m.shareEnd = m.work + share
		result = command.apply(m, from)
		m.spentBy[lanes[0]] += m.work - before
		m.shareEnd = outerShareEnd
		if result.rest == nil {
			return result, true
		}
		command, waiting.started = result.rest, true
	}
	waiting.lanes = slices.Clone(lanes)
	m.addTask(waiting, command)
	if cold {
		m.fetchForTask(m.lastTask, command)
	}
	return Result{}, false
}

// carryOut does the machine's own work within the present share, and makes a task of what is left.
func (m *Machine) carryOut(command ownCommand) {
	if rest := command.apply(m, nil).rest; rest != nil {
		m.addTask(task{lanes: []laneID{command.lane()}, started: true}, rest)
	}
}

func (m *Machine) isBusy(lane laneID) bool {
	return m.hasTask(lane) || m.resting[lane] || m.startsGeneration()
}

func (m *Machine) hasTask(lane laneID) bool {
	_, found := m.lanes.First(table.Key{Run: uint64(lane)})
	return found
}

func (m *Machine) addTask(t task, command Command) {
	m.lastTask++
	m.setCommand(&t, command)
	m.setAsideFor(&t, command)
	m.tasks.Set(taskKey(m.lastTask), t)
	for _, lane := range t.lanes {
		m.lanes.Set(table.Key{Run: uint64(lane), Number: uint64(m.lastTask)}, struct{}{})
	}
	m.offerTurn(m.lastTask)
}

// setCommand keeps a copy, since the command's payloads share the memory of a whole entry.
func (m *Machine) setCommand(t *task, command Command) {
	const taskBytes = 256
	if room := roomFor(command); t.started {
		t.encoded = ownLayouts.append(room, command)
	} else {
		t.encoded = AppendCommand(room, command)
	}
	memory := int64(taskBytes+2*len(t.encoded)) + t.setAside
	m.charge(nil, memory-t.memory)
	t.memory = memory
	m.spend(6*rowWork + len(t.encoded)/4)
}

// roomFor is a buffer that holds the messages of a command, so that encoding a long batch does not copy it again and again.
func roomFor(command Command) []byte {
	const fieldBytes, payloadFieldBytes = 128, 4
	var sends []Send
	switch c := command.(type) {
	case *Send:
		sends = []Send{*c}
	case *arrival:
		sends = c.Sends
	default:
		return nil
	}
	size := fieldBytes
	for i := range sends {
		for _, payload := range sends[i].Messages {
			size += payloadFieldBytes + len(payload.Inline)
		}
	}
	return make([]byte, 0, size)
}

// setAsideFor counts the messages that are admitted but not yet placed, or many large sends could all be admitted into the same room.
func (m *Machine) setAsideFor(t *task, command Command) {
	var bytes int64
	if a, arrives := command.(*arrival); arrives && a.stage == placing {
		bytes = int64(a.messageCount()-int(a.ordinal)) * mostMessageBytes
	}
	m.charge(nil, bytes-t.setAside)
	t.memory += bytes - t.setAside
	t.setAside = bytes
}

// offerTurn puts a task at the end of turns, if nothing is ahead of it in its lanes.
func (m *Machine) offerTurn(id taskID) (offered bool) {
	t, _ := m.tasks.Get(taskKey(id))
	for _, lane := range t.lanes {
		if first, _ := m.lanes.First(table.Key{Run: uint64(lane)}); first.Key.Number != uint64(id) {
			return false
		}
	}
	if t.turn == 0 {
		m.lastTaskTurn++
		t.turn = m.lastTaskTurn
		m.tasks.Set(taskKey(id), t)
		m.turns.Set(table.Key{Number: t.turn}, id)
	}
	return true
}

// runTasks gives each lane that can run an equal share. Those that the budget does not reach go first in the next entry.
func (m *Machine) runTasks() {
	m.beginPhase(taskPhaseWork)
	for m.startsGeneration() {
		if m.shareSpent() {
			return
		}
		first, _ := m.lanes.First(table.Key{Run: uint64(generationLane)})
		m.runTask(taskID(first.Key.Number))
	}
	for claimants := m.turns.Len(); claimants > 0 && m.phaseLeft() > 0; claimants-- {
		first, found := m.turns.First(table.Key{})
		if !found {
			return
		}
		m.beginShare(claimants, leastShare)
		for id := first.Value; id != 0 && !m.shareSpent(); {
			id = m.runTask(id)
		}
	}
}

// runTask takes one step. It returns the task that may use the rest of the share, or zero.
func (m *Machine) runTask(id taskID) (next taskID) {
	t, found := m.tasks.Get(taskKey(id))
	if _, hadTurn := m.turns.Delete(table.Key{Number: t.turn}); !found || !hadTurn {
		broken("task %d runs out of turn", id)
	}
	t.turn = 0
	if !slices.ContainsFunc(t.lanes, func(lane laneID) bool { return m.resting[lane] }) {
		command := m.commandOf(id, &t)
		if m.readsCold(command, m.lease(t.epoch)) {
			m.fetchForTask(id, command)
			return 0
		}
		result := m.stepTask(&t, command)
		if result.rest == nil {
			return m.finishTask(id, &t, result)
		}
		if !t.started {
			t.started = true
			m.setCommand(&t, result.rest)
		}
		m.setAsideFor(&t, result.rest)
		m.running[id] = result.rest
	}
	m.tasks.Set(taskKey(id), t)
	m.offerTurn(id)
	return 0
}

func (m *Machine) stepTask(t *task, command Command) Result {
	defer m.spend(8 * rowWork)
	from := m.lease(t.epoch)
	if t.epoch != 0 && from == nil && !t.started {
		// Its node was told that the outcome is unknown. Leaving all such commands out keeps the order of those that did run.
		return Result{}
	}
	return command.apply(m, from)
}

func (m *Machine) commandOf(id taskID, t *task) Command {
	command := m.running[id]
	if command == nil {
		var err error
		if command, err = t.decode(); err != nil {
			broken("task %d: %v", id, err)
		}
	}
	return command
}

func (m *Machine) finishTask(id taskID, t *task, result Result) (next taskID) {
	if m.lease(t.epoch) != nil {
		m.effects.Outcomes = append(m.effects.Outcomes, Outcome{Epoch: t.epoch, Number: t.number, Result: result})
	}
	m.tasks.Delete(taskKey(id))
	delete(m.running, id)
	m.charge(nil, -t.memory)
	for _, lane := range t.lanes {
		m.lanes.Delete(table.Key{Run: uint64(lane), Number: uint64(id)})
	}
	for _, lane := range t.lanes {
		if first, found := m.lanes.First(table.Key{Run: uint64(lane)}); found && m.offerTurn(taskID(first.Key.Number)) {
			next = taskID(first.Key.Number)
		}
	}
	return next
}

// encodeRunning brings the table of tasks up to date for a snapshot.
func (m *Machine) encodeRunning() {
	for id, command := range m.running { // The order is of no account, since each replaces its own row.
		t, _ := m.tasks.Get(taskKey(id))
		t.encoded = ownLayouts.append(roomFor(command), command)
		m.tasks.Set(taskKey(id), t)
	}
}

func (m *Machine) restoreTasks() {
	for row := range m.tasks.From(table.Key{}) {
		m.charge(nil, row.Value.memory)
		for _, lane := range row.Value.lanes {
			m.lanes.Set(table.Key{Run: uint64(lane), Number: row.Key.Number}, struct{}{})
		}
		if row.Value.turn != 0 {
			m.turns.Set(table.Key{Number: row.Value.turn}, taskID(row.Key.Number))
		}
	}
}

// Tasks counts the commands that wait for their turn, or are being applied in steps.
func (m *Machine) Tasks() int { return m.tasks.Len() }

// Placing reports whether a send to the entity, or to its topic, has been accepted and is only partly in its
// queues. A reader that must see all of a send or none waits for an entry after which this is false.
func (m *Machine) Placing(id model.EntityID) bool {
	e := m.live(id)
	return e != nil && e.top().placing
}

// Unfinished reports whether any entity is Placing. Empty entries finish that.
func (m *Machine) Unfinished() bool {
	return slices.ContainsFunc(sortedValues(m.entities), func(e *entity) bool { return e.placing })
}

// setPlacing marks a queue or topic after a step of placing. When the mark comes off, its lane rests.
func (m *Machine) setPlacing(id model.EntityID, placing bool) {
	if e := m.entities[id]; e != nil && e.placing != placing {
		e.placing, m.resting[arrivalsOf(id)] = placing, !placing
	}
}
