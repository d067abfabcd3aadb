package lean

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	// BatchFormat marks a transfer whose data sections are whole messages.
	BatchFormat = 0x80013700

	sessionFilter      = "com.microsoft:session-filter"
	nonExclusiveFilter = "com.microsoft:non-exclusive-session-filter"
	// unixEpochTicks is 1970 in .NET's 100 ns ticks.
	unixEpochTicks = 621355968000000000
)

// Link is one link. Its methods may be used at once for a receiver, and after Conn.Attached for a sender.
type Link struct {
	// Session and LockedUntil, in Unix milliseconds, describe an accepted session.
	Session     string
	LockedUntil int64
	// SessionToken is that of a non-exclusive session. Its loss sets SessionLost, and does not end the connection.
	SessionToken [16]byte
	SessionLost  bool
	// Token is the lock token of the message that arrived last.
	Token [16]byte

	conn     *Conn
	handle   uint32
	attached bool
	received int
	limit    int
	arrive   func(id uint32, payload []byte)
	// partial gathers a transfer of several frames.
	partial   []byte
	partialID uint32
}

func (c *Conn) attach(receives bool, senderMode, receiverMode any, source, target amqptest.Described) *Link {
	l := &Link{conn: c, handle: uint32(len(c.links))}
	c.links = append(c.links, l)
	c.write(wire.Attach, strconv.Itoa(int(l.handle)), int(l.handle), receives, senderMode, receiverMode, source, target, nil, nil, 0)
	return l
}

// Sender attaches to a queue, a topic or a management node.
func (c *Conn) Sender(address string) *Link {
	return c.attach(false, nil, nil, amqptest.Composite(wire.Source), amqptest.Composite(wire.Target, address))
}

// Coordinator attaches the link that declares and discharges transactions.
func (c *Conn) Coordinator() *Link {
	return c.attach(false, nil, nil, amqptest.Composite(wire.Source), amqptest.Composite(wire.Coordinator))
}

// Source is what a receiver asks for.
type Source struct {
	Address string
	// Deletes chooses receive-and-delete.
	Deletes bool
	// Browses asks for copies, and Selector, unless empty, for those that match it.
	Browses  bool
	Selector string
	// Sessions asks for the session SessionID, or if that is empty for the next available one.
	Sessions  bool
	SessionID string
	// NonExclusive asks for it so that it can be taken over, and with a SessionToken takes it over.
	NonExclusive bool
	SessionToken [16]byte
}

// Receiver attaches with no credit. A payload lasts until arrive returns.
func (c *Conn) Receiver(source Source, arrive func(id uint32, payload []byte)) *Link {
	var filter, wanted, token, distribution any
	if source.SessionID != "" {
		wanted = source.SessionID
	}
	if source.SessionToken != [16]byte{} {
		token = source.SessionToken
	}
	if source.NonExclusive {
		filter = amqptest.Map{amqptest.Symbol(nonExclusiveFilter), amqptest.Composite(0x137000000E, wanted, token)}
	} else if source.Sessions {
		filter = amqptest.Map{amqptest.Symbol(sessionFilter), wanted}
	} else if source.Selector != "" {
		filter = amqptest.Map{amqptest.Symbol("jms-selector"), amqptest.Described{Descriptor: 0x468C00000004, Value: source.Selector}}
	}
	if source.Browses {
		distribution = amqptest.Symbol("copy")
	}
	senderMode, receiverMode := uint8(0), uint8(1)
	if source.Deletes {
		senderMode, receiverMode = 1, 0
	}
	l := c.attach(true, senderMode, receiverMode,
		amqptest.Composite(wire.Source, source.Address, nil, nil, nil, nil, nil, distribution, filter), amqptest.Composite(wire.Target, "replies"))
	l.arrive = arrive
	return l
}

// Attached waits until the server has accepted every link.
func (c *Conn) Attached() error {
	return c.Await(func() bool {
		for _, l := range c.links {
			if !l.attached {
				return false
			}
		}
		return true
	})
}

func (c *Conn) handleAttach(fields []wire.Value) error {
	handle, err := strconv.Atoi(fields[0].Text())
	if err != nil {
		return err
	}
	l := c.links[handle]
	// After a refusal a detach follows, with the reason.
	c.attached[uint32(fields[1].Bits())], l.attached = l, !fields[5].IsNull() || !fields[6].IsNull()
	if _, source := amqptest.Fields(fields[5]); len(source) > 7 {
		ticks, _ := fields[13].Get("com.microsoft:locked-until-utc").Int()
		l.Session, l.LockedUntil = source[7].Get(sessionFilter).Text(), (ticks-unixEpochTicks)/10_000
		if _, held := amqptest.Fields(source[7].Get(nonExclusiveFilter)); len(held) == 2 {
			l.Session = held[0].Text()
			copy(l.SessionToken[:], held[1].Bytes())
		}
	}
	return nil
}

func (c *Conn) handleDetach(fields []wire.Value) error {
	reason := amqptest.ErrorText(fields[2])
	l := c.attached[uint32(fields[0].Bits())]
	if l == nil || l.SessionToken == [16]byte{} || !strings.Contains(reason, "com.microsoft:session-lock-lost") {
		return fmt.Errorf("the link was detached: %s", reason)
	}
	l.SessionLost = true
	c.write(wire.Detach, int(l.handle), true)
	return nil
}

func (l *Link) handleTransfer(fields []wire.Value, payload []byte) {
	if l.partial == nil {
		l.partialID = uint32(fields[1].Bits())
		// The delivery tag is the token in .NET's byte order.
		copy(l.Token[:], fields[2].Bytes())
		slices.Reverse(l.Token[:4])
		slices.Reverse(l.Token[4:6])
		slices.Reverse(l.Token[6:8])
	}
	more := fields[5].Bits() != 0
	if more || l.partial != nil {
		l.partial = append(l.partial, payload...)
		payload = l.partial
	}
	if !more {
		l.received, l.partial = l.received+1, nil
		l.arrive(l.partialID, payload)
	}
}

// Credit is how many more messages the server may send.
func (l *Link) Credit() int { return l.limit - l.received }

// SetCredit lets the server send that many more messages.
func (l *Link) SetCredit(credit int) {
	l.limit = l.received + credit
	l.conn.write(wire.Flow, 0, window, 0, window, int(l.handle), l.received, credit)
}

// Send transfers a payload. state is an encoded delivery state, or nil.
func (l *Link) Send(payload []byte, format uint32, state []byte, done func(Answer)) {
	c := l.conn
	id := c.nextID
	c.nextID, c.transfers[id] = id+1, done
	for len(payload) > 0 {
		part := payload[:min(len(payload), frameBytes-256)]
		payload = payload[len(part):]
		c.frame(wire.Transfer, part, func(e *wire.Encoder) {
			e.Uint(l.handle)
			e.Uint(id)
			e.Binary(nil)
			e.Uint(format)
			e.Bool(false)
			e.Bool(len(payload) > 0)
			if state != nil {
				e.Null()
				e.Raw(state)
			}
		})
	}
}

// Settle asks for an encoded outcome of a delivery.
func (c *Conn) Settle(id uint32, state []byte, done func(Answer)) {
	c.settlements[id] = done
	c.frame(wire.Disposition, nil, func(e *wire.Encoder) {
		e.Bool(true)
		e.Uint(id)
		e.Null()
		e.Bool(false)
		e.Raw(state)
	})
}

// Management is the pair of links to an entity's management node.
type Management struct {
	// State is the encoded delivery state of each request, which can name a transaction.
	State []byte
	// Link, unless nil, is the receiver on whose behalf the requests are made.
	Link *Link

	requests, replies *Link
	reply             []byte
}

// Management attaches to an entity's management node.
func (c *Conn) Management(entity string) *Management {
	m := &Management{requests: c.Sender(entity + "/$management")}
	m.replies = c.Receiver(Source{Address: entity + "/$management", Deletes: true}, func(_ uint32, payload []byte) { m.reply = bytes.Clone(payload) })
	return m
}

// Refusal is a management reply that reports an error.
type Refusal struct{ Condition, Description string }

func (r *Refusal) Error() string { return fmt.Sprintf("%s: %s", r.Condition, r.Description) }

// Call makes a request, and waits for the body of its reply.
func (m *Management) Call(operation string, body amqptest.Map) (wire.Value, error) {
	m.reply = nil
	m.replies.SetCredit(1)
	properties := amqptest.Map{"operation", "com.microsoft:" + operation}
	if m.Link != nil {
		properties = append(properties, "associated-link-name", strconv.Itoa(int(m.Link.handle)))
	}
	m.requests.Send(amqptest.Encode(
		amqptest.Composite(wire.Properties, "request", nil, nil, nil, "replies"),
		amqptest.Described{Descriptor: wire.ApplicationProperties, Value: properties},
		amqptest.Described{Descriptor: wire.AMQPValue, Value: body},
	), 0, m.State, func(Answer) {})
	if err := m.requests.conn.Await(func() bool { return m.reply != nil }); err != nil {
		return wire.Value{}, err
	}
	result := amqptest.Section(m.reply, wire.ApplicationProperties)
	if status, _ := result.Get("statusCode").Int(); status >= 300 {
		return wire.Value{}, &Refusal{result.Get("errorCondition").Text(), result.Get("statusDescription").Text()}
	}
	return amqptest.Section(m.reply, wire.AMQPValue), nil
}
