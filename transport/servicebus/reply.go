package servicebus

import (
	"encoding/binary"

	"raftbus/transport/amqp"
)

type reply struct {
	head, body []byte
	// heldBytes is what the reply has taken from the connection's budget.
	heldBytes int
}

// replyLink holds a node's replies until the client gives credit for them.
type replyLink struct {
	conn    *amqp.Conn
	link    *amqp.Link
	waiting []reply
	sent    uint64
}

func (l *replyLink) add(r reply) {
	if l.link.Ended() {
		return
	}
	size := len(r.head) + len(r.body)
	// A reply may hold messages that have been deleted, so the first is kept even when memory is short.
	if err := l.conn.Hold(size); err == nil {
		r.heldBytes = size
	} else if len(l.waiting) > 0 {
		l.link.Detach(amqp.Errorf(amqp.DetachForced, "Replies are not being read. %s", err.Description))
		return
	}
	l.waiting = append(l.waiting, r)
	l.link.Wake()
}

func (l *replyLink) discard() {
	for _, r := range l.waiting {
		l.conn.Unhold(r.heldBytes)
	}
	l.waiting = nil
}

// Next implements amqp.Producer.
func (l *replyLink) Next(out *amqp.Outgoing) bool {
	if len(l.waiting) == 0 {
		return false
	}
	first := l.waiting[0]
	l.waiting[0], l.waiting = reply{}, l.waiting[1:]
	l.conn.Unhold(first.heldBytes)
	l.sent++
	binary.BigEndian.PutUint64(out.Tag[:], l.sent)
	out.Settled, out.Head, out.Body = l.link.Settled, append(out.Head, first.head...), first.body
	return true
}

// Credit implements amqp.Producer.
func (l *replyLink) Credit(uint32) {}

// Drain implements amqp.Producer.
func (l *replyLink) Drain() bool { return true }

// Settle implements amqp.Producer.
func (l *replyLink) Settle(s *amqp.Settlement) {
	if !s.Settled {
		l.link.Confirm(s.DeliveryID, amqp.State{Outcome: s.State.Outcome})
	}
}
