package amqp

import "sync"

// inbox is how other goroutines reach a connection without waiting for its lock.
// Every entry answers something that the connection asked for, which bounds it.
type inbox struct {
	mutex  sync.Mutex
	events []event
	closed bool
	// spare is guarded by the connection's lock.
	spare []event
}

type eventKind uint8

const (
	eventWork eventKind = iota
	eventSettle
	eventSettleLast
	eventAnswer
	eventWake
)

type event struct {
	kind eventKind
	// silent marks a delivery that the peer has settled already.
	silent        bool
	deliveryID    uint32
	reservedBytes int
	link          *Link
	state         State
	work          func()
}

func (in *inbox) close() {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.closed = true
}

// Post runs work as handler code, soon and in the order posted, even if the connection has closed.
// It may be called from any goroutine.
func (c *Conn) Post(work func()) { c.post(&event{work: work}) }

// PostUrgently is Post that does not wait for a peer which has stopped reading. What was posted before runs first.
func (c *Conn) PostUrgently(work func()) {
	c.Post(work)
	c.After(0, c.runInbox)
}

func (c *Conn) post(e *event) {
	c.inbox.mutex.Lock()
	c.inbox.events = append(c.inbox.events, *e)
	first, late := len(c.inbox.events) == 1, c.inbox.closed
	c.inbox.mutex.Unlock()
	switch {
	case first && late:
		go c.locked(c.runInbox)
	case first:
		signal(c.wakeWriter)
	}
}

func (c *Conn) runInbox() {
	c.inbox.mutex.Lock()
	events := c.inbox.events
	c.inbox.events, c.inbox.spare = c.inbox.spare, nil
	c.inbox.mutex.Unlock()
	for i := range events {
		switch e := &events[i]; e.kind {
		case eventWork:
			e.work()
		case eventSettle, eventSettleLast:
			e.link.settleIncoming(e)
		case eventAnswer:
			if e.link.state == attached {
				c.writeDisposition(e.link.session, roleSender, e.deliveryID, &e.state)
			}
		case eventWake:
			e.link.waking.Store(false)
			e.link.schedule()
		}
	}
	const maxSpareEvents = 1024
	if cap(events) <= maxSpareEvents {
		clear(events)
		c.inbox.spare = events[:0]
	}
}
