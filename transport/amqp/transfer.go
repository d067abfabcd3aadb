package amqp

import (
	"slices"

	"raftbus/transport/amqp/wire"
)

// Stream supplies a large part of an outgoing message, a frame at a time.
type Stream interface {
	// Len is the number of bytes left.
	Len() int
	// Take returns the next bytes, up to most, or none until Outbound.Wake. They must not change until the
	// handler's next turn. An error ends the link, since few clients understand an aborted transfer.
	Take(most int) ([]byte, *Error)
	// Close is called once, whether or not all was taken.
	Close()
}

// sending is what is left of the message being written.
type sending struct {
	Outgoing
	id uint32
	// active is set once the first frame has been written, and starved while the stream has nothing.
	active, starved bool
	// keptBytes is the size of the link's own copy of what that frame left over.
	keptBytes int
}

func (m *sending) remaining() int {
	left := len(m.Head) + len(m.Body) + len(m.Tail)
	if m.Stream != nil {
		left += m.Stream.Len()
	}
	return left
}

// take appends the next bytes to pieces, as far as they are at hand.
func (m *sending) take(room int, pieces [][]byte) ([][]byte, *Error) {
	cut := func(from *[]byte) {
		if size := min(len(*from), room); size > 0 {
			pieces, *from, room = append(pieces, (*from)[:size]), (*from)[size:], room-size
		}
	}
	cut(&m.Head)
	cut(&m.Body)
	for m.Stream != nil && m.Stream.Len() > 0 && room > 0 {
		piece, err := m.Stream.Take(room)
		if len(piece) == 0 {
			return pieces, err
		}
		cut(&piece)
	}
	cut(&m.Tail)
	return pieces, nil
}

// continueMessage writes the next frame of the link's message, and reports whether it did.
func (o *Outbound) continueMessage() bool {
	const maxTransferHeadSize = 64
	c, message := o.link.session.conn, &o.sending
	pieces, err := message.take(min(c.out.frameSize, c.server.batchSize())-maxTransferHeadSize, c.outbox.pieces[:0])
	// The first frame goes out in any case, since peers expect every delivery id in turn.
	writes := len(pieces) > 0 || !message.active
	more := message.remaining() > 0
	if writes {
		o.writeTransfer(pieces, more)
	}
	clear(pieces)
	c.outbox.pieces = pieces
	c.outbox.setStarved(message, !writes)
	switch {
	case err != nil:
		o.link.Detach(err)
	case !more:
		o.endMessage()
	case !message.active:
		o.keepRest()
	}
	return writes
}

// writeTransfer repeats the id and tag in every frame, since some clients read them from the last.
func (o *Outbound) writeTransfer(payload [][]byte, more bool) {
	l := o.link
	s, c, message := l.session, l.session.conn, &o.sending
	frame, e := c.out.beginFrame(s.channel, wire.Transfer), &c.out.Encoder
	e.Uint(l.handle)
	e.Uint(message.id)
	e.Binary(message.Tag[:])
	e.Uint(0)
	e.Bool(message.Settled)
	e.Bool(more)
	e.Nulls(2)
	e.Bool(false)
	e.Bool(false)
	e.Bool(false)
	e.End(frame.fields)
	for _, piece := range payload {
		e.Buffer = append(e.Buffer, piece...)
	}
	c.out.sealFrame(frame)
	s.nextOutgoingID++
	s.peerWindow--
}

// keepRest copies what is left, since the producer only lent it, and a few bytes of it could keep many more in memory.
func (o *Outbound) keepRest() {
	c, message := o.link.session.conn, &o.sending
	for _, rest := range [...]*[]byte{&message.Head, &message.Body, &message.Tail} {
		*rest = slices.Clone(*rest)
		message.keptBytes += len(*rest)
	}
	message.active = true
	c.outbox.keep(message.keptBytes)
}

// endMessage drops the message being written, if there is one.
func (o *Outbound) endMessage() {
	c, message := o.link.session.conn, &o.sending
	if message.Stream != nil {
		message.Stream.Close()
	}
	c.outbox.giveBack(message.keptBytes)
	c.outbox.setStarved(message, false)
	*message = sending{}
}
