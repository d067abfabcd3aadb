package greedy

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"raftbus/test/faults/lean"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

// message is what a shape chooses of a message. The zero value is an empty one.
type message struct {
	id, session string
	properties  amqptest.Map
	due         time.Time
	body        []byte
}

func (m message) encode() []byte {
	var sections []any
	if !m.due.IsZero() {
		sections = append(sections, amqptest.Described{
			Descriptor: wire.MessageAnnotations, Value: amqptest.Map{amqptest.Symbol("x-opt-scheduled-enqueue-time"), m.due},
		})
	}
	if m.id != "" {
		sections = append(sections, amqptest.Composite(wire.Properties, m.id))
	} else if m.session != "" {
		const fieldsBeforeGroupID = 10
		sections = append(sections, amqptest.Composite(wire.Properties, append(make([]any, fieldsBeforeGroupID), m.session)...))
	}
	if m.properties != nil {
		sections = append(sections, amqptest.Described{Descriptor: wire.ApplicationProperties, Value: m.properties})
	}
	return amqptest.Encode(append(sections, amqptest.Described{Descriptor: wire.Data, Value: m.body})...)
}

// traffic is batches of messages to one entity. Each sender has one batch under way at a time.
type traffic struct {
	to                         string
	senders, batches, perBatch int
	// transacted sends each batch as a transaction of single messages.
	transacted bool
	// message makes the message with a number. Without it they are all empty.
	message func(number int) message
}

func (t traffic) encode(batch int) (messages [][]byte) {
	for i := range t.perBatch {
		var m message
		if t.message != nil {
			m = t.message(batch*t.perBatch + i)
		}
		messages = append(messages, m.encode())
	}
	return messages
}

// send is a shape's load. Each sender stops at its first refusal.
func (t traffic) send(ctx context.Context, c *Client) error {
	var taken atomic.Int64
	var senders errgroup.Group
	for range t.senders {
		senders.Go(func() error {
			s := sender{client: c, traffic: t}
			defer s.hangUp()
			for batch := int(taken.Add(1)) - 1; batch < t.batches; batch = int(taken.Add(1)) - 1 {
				outcome, err := s.send(ctx, t.encode(batch))
				c.count(outcome)
				if err != nil || outcome.Refused > 0 {
					return err
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

// sender is one connection's links, which it opens again when the connection breaks.
type sender struct {
	traffic
	client            *Client
	conn              *lean.Conn
	link, coordinator *lean.Link
}

func (s *sender) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

func (s *sender) send(ctx context.Context, messages [][]byte) (outcome Tally, err error) {
	if s.conn == nil {
		s.conn, err = s.client.connect(ctx, func(conn *lean.Conn) { s.link, s.coordinator = conn.Sender(s.to), conn.Coordinator() })
		if err != nil {
			return Tally{}, err
		}
	}
	var answer reply
	switch {
	case s.transacted:
		answer = s.transact(messages)
	case len(messages) == 1:
		answer = s.transfer(s.link, messages[0], 0, nil)
	default:
		var batch wire.Encoder
		for _, m := range messages {
			batch.Describe(wire.Data)
			batch.Binary(m)
		}
		answer = s.transfer(s.link, batch.Buffer, lean.BatchFormat, nil)
	}
	switch {
	case answer.overdue:
		return Tally{Unknown: len(messages)}, fmt.Errorf("a send to %s had no answer within %s", s.to, patience)
	case answer.unknown:
		s.hangUp()
		return Tally{Unknown: len(messages)}, nil
	case answer.refusal != "":
		return Tally{Refused: len(messages), Refusal: answer.refusal}, nil
	}
	return Tally{Accepted: len(messages)}, nil
}

// reply is what became of a transfer.
type reply struct {
	unknown, overdue bool
	refusal          string
	// transaction is the id that a declare got.
	transaction []byte
}

func (r reply) failed() bool { return r.unknown || r.refusal != "" }

func (s *sender) transfer(link *lean.Link, payload []byte, format uint32, state []byte) reply {
	r := reply{unknown: true}
	link.Send(payload, format, state, func(answer lean.Answer) {
		r.unknown, r.refusal = lean.LeavesUnknown(answer.Condition()), answer.Description()
		if answer.Outcome == wire.Declared {
			r.transaction = slices.Clone(answer.Fields[0].Bytes())
		}
	})
	answered, err := s.conn.Poll(patience, s.conn.Idle)
	r.overdue = !answered && err == nil
	return r
}

// transact leaves it to the commit to report a send that was refused, which dooms the transaction.
func (s *sender) transact(messages [][]byte) reply {
	control := func(request amqptest.Described) reply {
		return s.transfer(s.coordinator, amqptest.Encode(amqptest.Described{Descriptor: wire.AMQPValue, Value: request}), 0, nil)
	}
	declared := control(amqptest.Composite(wire.Declare))
	if declared.failed() {
		return declared
	}
	state := amqptest.Encode(amqptest.Composite(wire.TransactionalState, declared.transaction))
	for _, m := range messages {
		if sent := s.transfer(s.link, m, 0, state); sent.failed() {
			return sent
		}
	}
	return control(amqptest.Composite(wire.Discharge, declared.transaction, false))
}

// stall attaches a receiver to each address, with credit, and never settles. With reads unset it
// does not even read. The function that it returns hangs up.
func (c *Client) stall(ctx context.Context, addresses []string, credit int, reads bool) (hangUp func(), err error) {
	var conns []*lean.Conn
	hangUp = func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
	for _, address := range addresses {
		var link *lean.Link
		conn, err := c.connect(ctx, func(conn *lean.Conn) {
			link = conn.Receiver(lean.Source{Address: address}, func(uint32, []byte) {})
			link.SetCredit(credit)
		})
		if err != nil {
			return hangUp, err
		}
		conns = append(conns, conn)
		// The node may stop granting at any point, and a broken connection is as good as a hang-up.
		for arriving := reads; arriving && link.Credit() > 0; {
			before := link.Credit()
			arriving, _ = conn.Poll(time.Second, func() bool { return link.Credit() < before })
		}
	}
	return hangUp, nil
}
