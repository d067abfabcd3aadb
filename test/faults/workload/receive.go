package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"raftbus/cluster/wait"
	"raftbus/test/faults/history"
	"raftbus/test/faults/lean"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	prefetch = 400
	// smallPrefetch is also what receive-and-delete may lose when a link breaks.
	smallPrefetch = 64
	// idleLimit is how long a receiver that gets nothing stays with its node.
	idleLimit = 2 * time.Second
)

func (w *Workload) startReceivers() {
	for _, entity := range []int{work, work, allEvents, evenEvents, relayed, unique, timed, outbox, audit, lossy} {
		w.keep(w.receivers, "receiver of "+w.History.Entities[entity].Path, w.consumer(entity, false))
	}
	w.keep(w.receivers, "receiver of dead letters", w.consumer(work, true))
	w.keep(w.receivers, "receiver of expired messages", w.consumer(expiring, true))
	w.keep(w.receivers, "transactor", w.transact)
	w.keep(w.receivers, "non-exclusive session holder", w.handOverSession)
	for range 2 {
		w.keep(w.receivers, "session holder", w.holdSession)
		w.keep(w.receivers, "slow receiver", w.renewAndDefer)
	}
	w.keep(w.receivers, "receiver of deferred messages", w.fetchDeferred)
}

func (w *Workload) record(entity int, payload []byte) *history.Delivery {
	d := w.decode(payload)
	d.Entity, d.Received = entity, w.History.Now()
	return w.History.AddDelivery(d)
}

func (w *Workload) settle(conn *lean.Conn, id uint32, d *history.Delivery, action history.Action) {
	d.Action, d.Settle = action, w.History.Begin()
	conn.Settle(id, outcomes[action], func(answer lean.Answer) {
		if w.History.Finish(&d.Settle, outcomeOf(answer.Condition())); answer.Outcome == wire.Accepted {
			w.Completed.Add(1)
		}
	})
}

// consumer completes most messages. It abandons some, dead-letters some, and sits on a few until their locks run out.
func (w *Workload) consumer(entity int, dead bool) func(*lean.Conn) error {
	source, credit := lean.Source{Address: w.History.Entities[entity].Path, Deletes: entity == lossy}, prefetch
	if dead {
		source.Address += "/$deadletterqueue"
	} else if source.Deletes {
		credit = smallPrefetch
	}
	return func(conn *lean.Conn) error {
		var late *history.Delivery
		var lateID uint32
		link := conn.Receiver(source, func(id uint32, payload []byte) {
			d := w.record(entity, payload)
			d.Dead = dead
			switch chance := rand.N(1000); {
			case source.Deletes:
				d.Action, d.Settle = history.Complete, history.Request{Start: d.Received, End: d.Received, Outcome: history.Acknowledged}
			case dead:
				w.settle(conn, id, d, history.Complete)
			case chance < 10 || (d.Count > 0 && chance < 400):
				w.settle(conn, id, d, history.Abandon)
			case chance < 20 && entity == work:
				w.settle(conn, id, d, history.DeadLetter)
			case chance < 23 && late == nil && w.senders.running.Err() == nil:
				late, lateID = d, id
			default:
				w.settle(conn, id, d, history.Complete)
			}
		})
		if source.Deletes {
			defer func() { w.History.AddInFlight(entity, link.Credit()) }()
		}
		for leave := time.Now().Add(stay); time.Now().Before(leave); {
			if late != nil && w.History.Now()-late.Received > LockDuration-beat {
				w.settle(conn, lateID, late, history.Complete)
				late = nil
			}
			if link.Credit() <= credit/2 {
				link.SetCredit(credit)
			}
			before := link.Credit()
			if arrived, err := conn.Poll(idleLimit, func() bool { return link.Credit() < before }); !arrived {
				return errors.Join(err, conn.Await(conn.Idle))
			}
		}
		_, _ = conn.Poll(idleLimit, func() bool { return link.Credit() == 0 }) // Await repeats any error.
		return conn.Await(conn.Idle)
	}
}

// transact completes messages of the inbox, each time in one transaction with a send to the outbox and one to the audit queue.
func (w *Workload) transact(conn *lean.Conn) error {
	coordinator := conn.Coordinator()
	targets := map[int]*lean.Link{outbox: conn.Sender("outbox"), audit: conn.Sender("audit")}
	held := map[uint32]*history.Delivery{}
	link := conn.Receiver(lean.Source{Address: "inbox"}, func(id uint32, payload []byte) { held[id] = w.record(inbox, payload) })
	err := conn.Attached()
	for leave := time.Now().Add(stay); err == nil && (time.Now().Before(leave) || len(held) > 0); {
		if link.Credit() == 0 && time.Now().Before(leave) {
			link.SetCredit(smallPrefetch)
		}
		if arrived, err := conn.Poll(idleLimit, func() bool { return len(held) > 0 }); !arrived {
			return err
		}
		inputs := held
		held = map[uint32]*history.Delivery{}
		err = w.commit(conn, coordinator, targets, inputs)
		wait.For(w.senders.running, beat)
	}
	return err
}

func (w *Workload) commit(conn *lean.Conn, coordinator *lean.Link, targets map[int]*lean.Link, inputs map[uint32]*history.Delivery) error {
	control := func(request amqptest.Described, done func(lean.Answer)) error {
		coordinator.Send(amqptest.Encode(amqptest.Described{Descriptor: wire.AMQPValue, Value: request}), 0, nil, done)
		return conn.Await(conn.Idle)
	}
	var id []byte
	err := control(amqptest.Composite(wire.Declare), func(answer lean.Answer) { id = append(id, answer.Fields[0].Bytes()...) })
	if err != nil {
		return err
	}
	// Until the discharge is sent, none of this may take effect.
	unsent, refused := history.Request{Start: w.History.Now(), Outcome: history.Refused}, false
	check := func(answer lean.Answer) { refused = refused || answer.Outcome != wire.TransactionalState }
	var outputs []*history.Message
	group := 0
	for entity, link := range targets {
		m := w.History.AddMessage(history.Message{Group: group, Entities: 1 << entity, Send: unsent})
		group, outputs = m.Group, append(outputs, m)
		link.Send(w.encode(m, w.size(), 0), 0, amqptest.Encode(amqptest.Composite(wire.TransactionalState, id)), check)
	}
	for deliveryID, d := range inputs {
		d.Action, d.Settle, d.Transaction = history.Complete, unsent, group
		conn.Settle(deliveryID, amqptest.Encode(amqptest.Composite(wire.TransactionalState, id, amqptest.Composite(wire.Accepted))), check)
	}
	if err := conn.Await(conn.Idle); err != nil {
		return err
	}
	if refused || (rand.N(10) == 0 && w.senders.running.Err() == nil) {
		return control(amqptest.Composite(wire.Discharge, id, true), func(lean.Answer) {})
	}
	outcome := history.Unknown
	err = control(amqptest.Composite(wire.Discharge, id, false), func(answer lean.Answer) { outcome = outcomeOf(answer.Condition()) })
	w.finishSends(outcome, outputs...)
	for _, d := range inputs {
		w.History.Finish(&d.Settle, outcome)
	}
	return err
}

// Stall takes messages of the work queue and stops reading, until during returns.
func (w *Workload) Stall(address string, during func()) error {
	return w.connected(context.Background(), address, func(conn *lean.Conn) error {
		conn.Receiver(lean.Source{Address: "work"}, func(uint32, []byte) {}).SetCredit(5 * prefetch)
		err := conn.Attached()
		if err == nil {
			during()
		}
		return err
	})
}

// Scan counts the messages of Backlog by peeking at them all.
func (w *Workload) Scan(address string) (count int64, err error) {
	err = w.connected(context.Background(), address, func(conn *lean.Conn) error {
		management := conn.Management(Backlog)
		if err := conn.Attached(); err != nil {
			return err
		}
		for from := int64(1); ; {
			reply, err := management.Call("peek-message", amqptest.Map{"from-sequence-number", from, "message-count", int32(250)})
			page := reply.Get("messages").Items()
			if err != nil || !page.More() {
				return err
			}
			for ; page.More(); count++ {
				d := w.decode(page.Next().Get("message").Bytes())
				if from = d.Sequence + 1; d.Changed {
					w.History.Report("I2", "message %d has changed bytes on the node at %s", d.Message, address)
				}
			}
		}
	})
	return count, err
}
