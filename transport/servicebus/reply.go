package servicebus

import (
	"encoding/binary"
	"time"

	"raftbus/transport/amqp"
)

// unreadLimit is how long a reply for which there was no room waits for credit.
const unreadLimit = time.Minute

// replyAddress finds a reply link for a request whose own session has none. Java's older SDK gives each link a session.
type replyAddress struct{ node, target string }

// replyLink holds a node's replies until the client gives credit for them.
type replyLink struct {
	conn    *amqp.Conn
	link    *amqp.Link
	waiting []*reply
	sent    uint64
}

func (l *replyLink) add(r *reply) {
	r.link = l
	if l.link.Ended() {
		r.Close()
		return
	}
	size := len(r.head)
	if r.answer == nil {
		size += len(r.body)
	}
	if err := l.conn.Account().Reserve(size); err != nil {
		if len(l.waiting) > 0 {
			r.Close()
			l.detachUnread(err.Description)
			return
		}
		// A reply may hold messages that have been deleted, so the first is kept for a while even when memory is short.
		l.conn.Account().ReserveAnyway(size)
		sent := l.sent
		l.conn.After(unreadLimit, func() {
			if l.sent == sent {
				l.detachUnread(err.Description)
			}
		})
	}
	r.reservedBytes = size
	l.waiting = append(l.waiting, r)
	l.link.Out.Wake()
}

// giveUp drops the replies that wait, and those that come later. It may be called from any goroutine.
func (l *replyLink) giveUp() {
	l.conn.PostUrgently(func() { l.detachUnread("Other clients need their memory.") })
}

func (l *replyLink) detachUnread(reason string) {
	l.link.Detach(amqp.Errorf(amqp.DetachForced, "Replies are not being read. %s", reason))
}

func (l *replyLink) discard() {
	for _, r := range l.waiting {
		r.Close()
	}
	l.waiting = nil
}

// Next implements amqp.Producer.
func (l *replyLink) Next(out *amqp.Outgoing) bool {
	if len(l.waiting) == 0 {
		return false
	}
	first := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	l.sent++
	binary.BigEndian.PutUint64(out.Tag[:], l.sent)
	out.Settled, out.Head, out.Stream = l.link.Settled, append(out.Head, first.head...), first
	return true
}

// Credit implements amqp.Producer.
func (l *replyLink) Credit(uint32) {}

// Drain implements amqp.Producer.
func (l *replyLink) Drain() bool { return true }

// Settle implements amqp.Producer.
func (l *replyLink) Settle(s *amqp.Settlement) {
	if !s.Settled {
		l.link.Out.Confirm(s.DeliveryID, amqp.State{Outcome: s.State.Outcome})
	}
}
