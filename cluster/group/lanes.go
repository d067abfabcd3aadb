package group

import (
	"raftbus/fsm"
	"raftbus/fsm/model"
)

// Once a command has its number in a stream, everything after it waits for it. So a stream numbers only
// a window of commands at a time, and the rest wait in one lane for each entity. The lanes take turns,
// which keeps one entity's flood of sends or settlements from delaying another's.
const (
	// WindowBytes bounds the weight of the commands that are numbered and not yet applied. Sends have one
	// window and all other commands another. It also bounds what one lane has numbered and not yet finished.
	WindowBytes = 1 << 20
	// commandOverhead is added to the size of a command, since small ones cost time as well.
	commandOverhead = 128
	// quietBytes is the largest command that passes a full window, if its lane has nothing else under way.
	quietBytes = 16 << 10
	// leastYieldBytes of a queue's sends are under way before any gives way to its receivers, so a light load never waits.
	leastYieldBytes = 64 << 10
)

type laneKey struct {
	entity model.EntityID
	bulk   bool
}

// lane keeps the order of one entity's sends, or of its other commands.
type lane struct {
	key     laneKey
	window  *window
	waiting []pending
	// underWay is the weight of the commands that are numbered and not yet finished.
	underWay int
	hasTurn  bool
	// waitingWeight is that of waiting. The sends give way to the queue's receivers while fewer than yieldUntil entries have been applied.
	waitingWeight int
	yieldUntil    uint64
}

type window struct {
	used int
	// turns holds the lanes whose first command waits only for room in the window.
	turns []*lane
}

// lanes decides when each of a stream's commands gets its number. The stream's mutex guards it.
type lanes struct {
	open          map[laneKey]*lane
	sends, others window
	entries       uint64
	// receivers gives the entity of each attached receiver, so that its commands stay in order with its settlements.
	receivers map[fsm.ReceiverID]model.EntityID
}

func newLanes() *lanes {
	return &lanes{open: map[laneKey]*lane{}, receivers: map[fsm.ReceiverID]model.EntityID{}}
}

func (p *pending) weight() int { return len(p.encoded) + commandOverhead }

func (l *lanes) entityOf(command fsm.Command) model.EntityID {
	entity, receiver := fsm.Addressee(command)
	if receiver != 0 {
		entity = l.receivers[receiver]
	}
	switch c := command.(type) {
	case *fsm.Attach:
		entity, l.receivers[c.Receiver] = c.Queue.Entity, c.Queue.Entity
	case *fsm.Detach:
		delete(l.receivers, c.Receiver)
	}
	return entity
}

// admit puts a command into its lane, and reports whether it may be numbered at once.
func (l *lanes) admit(command fsm.Command, bulk bool, item *pending) bool {
	key := laneKey{l.entityOf(command), bulk}
	own := l.open[key]
	if own == nil {
		own = &lane{key: key, window: &l.others}
		if bulk {
			own.window = &l.sends
		}
		l.open[key] = own
	}
	item.lane = own
	quiet := own.underWay == 0 && item.weight() <= quietBytes
	room := l.hasRoom(own) && own.window.used < WindowBytes
	if len(own.waiting) == 0 && (quiet || room) {
		own.start(item)
		return true
	}
	own.waiting = append(own.waiting, *item)
	own.waitingWeight += item.weight()
	l.askForTurn(own)
	return false
}

func (own *lane) start(item *pending) {
	own.underWay += item.weight()
	own.window.used += item.weight()
}

// hasRoom keeps a quarter of a queue's sends back while its own receivers are behind. On busy nodes that lets
// them catch up, and a message that is taken soon costs far less than one that goes through the body store.
func (l *lanes) hasRoom(own *lane) bool {
	if l.entries < own.yieldUntil && own.underWay >= max(leastYieldBytes, 3*own.waitingWeight) {
		return false
	}
	return own.underWay < WindowBytes
}

// noteEntry is told of every entry. Not each has grants, so one that finds receivers behind counts for a few.
func (l *lanes) noteEntry(receiversBehind []model.EntityID) {
	const entries = 8
	l.entries++
	for _, queue := range receiversBehind {
		if own := l.open[laneKey{queue, true}]; own != nil {
			own.yieldUntil = l.entries + entries
		}
	}
}

func (l *lanes) askForTurn(own *lane) {
	if !own.hasTurn && len(own.waiting) > 0 && l.hasRoom(own) {
		own.hasTurn = true
		own.window.turns = append(own.window.turns, own)
	}
}

// applied frees a command's room in the window. The machine may go on working on it.
func (l *lanes) applied(item *pending) { item.lane.window.used -= item.weight() }

// finished frees a command's room in its lane.
func (l *lanes) finished(item *pending) {
	own := item.lane
	own.underWay -= item.weight()
	l.askForTurn(own)
	if own.underWay == 0 && len(own.waiting) == 0 {
		delete(l.open, own.key)
	}
}

// refill passes on the commands that the windows now have room for, one from each lane in turn.
func (l *lanes) refill(number func(pending)) {
	for _, w := range [...]*window{&l.others, &l.sends} {
		for w.used < WindowBytes && len(w.turns) > 0 {
			own := popFront(&w.turns)
			item := popFront(&own.waiting)
			own.hasTurn = false
			own.waitingWeight -= item.weight()
			own.start(&item)
			number(item)
			l.askForTurn(own)
		}
	}
}

// waiting lists the commands that have no number yet.
func (l *lanes) waiting() (items []pending) {
	for _, own := range l.open {
		items = append(items, own.waiting...)
	}
	return items
}

func popFront[T any](queue *[]T) T {
	var zero T
	item := (*queue)[0]
	(*queue)[0] = zero
	*queue = (*queue)[1:]
	return item
}
