package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"raftbus/cluster/wait"
	"raftbus/test/faults/history"
	"raftbus/test/faults/lean"
	"raftbus/transport/amqp/amqptest"
	"raftbus/transport/amqp/wire"
)

const (
	// beat is the mean wait between a sender's bursts.
	beat = 80 * time.Millisecond
	// longestBurst stays within a link's credit.
	longestBurst = 1000
	sessionCount = 6
)

func (w *Workload) startSenders() {
	plain := func(entity int) func(*lean.Link) {
		return func(link *lean.Link) { w.send(link, w.newMessage(entity), w.size(), 0) }
	}
	// Each sender has a percentage of the rate.
	w.keepSending("work", 25, plain(work))
	w.keepSending("work", 25, plain(work))
	w.keepSending("work", 4, w.sendBatch)
	w.keepSending("events", 8, w.sendEvent)
	w.keepSending("sessions", 4, w.sendInSession)
	w.keepSending("unique", 6, w.uniqueSender())
	w.keepSending("expiring", 2, plain(expiring))
	w.keepSending("inbox", 1, plain(inbox))
	w.keepSending("lossy", 5, plain(lossy))
	w.keepSending("slow", 1, plain(slow))
	w.keepSending(Backlog, 2, plain(backlog))
	w.keep(w.senders, "scheduler", w.schedule)
}

func (w *Workload) size() int { return rand.N(2 * w.BodyBytes) }

func (w *Workload) newMessage(entity int) *history.Message {
	return w.History.AddMessage(history.Message{Entities: 1 << entity, Expires: entity == expiring || entity == pinned})
}

// keepSending sends in bursts, and waits for the answers to each.
func (w *Workload) keepSending(address string, percent int64, next func(*lean.Link)) {
	owed, last := 0.0, time.Now()
	w.keep(w.senders, "sender to "+address, func(conn *lean.Conn) error {
		link := conn.Sender(address)
		err := conn.Attached()
		for leave := time.Now().Add(stay); err == nil && last.Before(leave); err = conn.Await(conn.Idle) {
			if wait.For(w.senders.running, beat); w.senders.running.Err() != nil {
				break
			}
			rate := float64(w.Rate.Load()*percent) / 100
			owed, last = min(owed+rate*time.Since(last).Seconds(), 2*rate, longestBurst), time.Now()
			for ; owed >= 1; owed-- {
				next(link)
			}
		}
		return err
	})
}

func (w *Workload) finishSends(outcome history.Outcome, messages ...*history.Message) {
	for _, m := range messages {
		if w.History.Finish(&m.Send, outcome); outcome == history.Acknowledged {
			w.Sent.Add(1)
		}
	}
}

func (w *Workload) send(link *lean.Link, m *history.Message, size, n int) {
	m.Send = w.History.Begin()
	link.Send(w.encode(m, size, n), 0, nil, func(answer lean.Answer) { w.finishSends(outcomeOf(answer.Condition()), m) })
}

func (w *Workload) sendBatch(link *lean.Link) {
	var batch []*history.Message
	var e wire.Encoder
	group := 0
	for range 2 + rand.N(7) {
		m := w.History.AddMessage(history.Message{Group: group, Entities: 1 << work, Send: w.History.Begin()})
		group, batch = m.Group, append(batch, m)
		e.Describe(wire.Data)
		e.Binary(w.encode(m, w.size(), 0))
	}
	link.Send(e.Buffer, lean.BatchFormat, nil, func(answer lean.Answer) { w.finishSends(outcomeOf(answer.Condition()), batch...) })
}

func (w *Workload) sendEvent(link *lean.Link) {
	m, n, size := w.newMessage(allEvents), 1+rand.N(6), w.size()
	if n%2 == 0 {
		m.Entities |= 1 << evenEvents
	}
	if n%3 == 0 {
		m.Entities |= 1 << relayed
	}
	if rand.N(1000) == 0 {
		size = largeBytes
	}
	w.send(link, m, size, n)
}

func randomSession() string { return "s" + strconv.Itoa(rand.N(sessionCount)) }

func (w *Workload) sendInSession(link *lean.Link) {
	m := w.newMessage(sessions)
	m.Session = randomSession()
	w.send(link, m, w.size(), 0)
}

// uniqueSender repeats ids: recent ones, whose outcome may be unknown, and ones from any time.
func (w *Workload) uniqueSender() func(*lean.Link) {
	var sent []*history.Message
	return func(link *lean.Link) {
		var m *history.Message
		switch choice := rand.N(8); {
		case choice == 0 && len(sent) > 0:
			m = sent[rand.N(len(sent))]
		case choice == 1 && len(sent) > 0:
			m = sent[len(sent)-1-rand.N(min(len(sent), 32))]
		default:
			m = w.newMessage(unique)
			m.Send, sent = w.History.Begin(), append(sent, m)
		}
		link.Send(w.encode(m, w.BodyBytes, 0), 0, nil, func(answer lean.Answer) {
			if answer.Outcome == wire.Accepted && m.Send.Outcome != history.Acknowledged {
				w.finishSends(history.Acknowledged, m)
			}
		})
	}
}

// schedule sends messages for a moment later, and cancels half of them.
func (w *Workload) schedule(conn *lean.Conn) error {
	management := conn.Management("timed")
	err := conn.Attached()
	for leave := time.Now().Add(stay); err == nil && time.Now().Before(leave); wait.For(w.senders.running, 2*beat) {
		m := w.newMessage(timed)
		m.Due = w.History.Latest(w.History.Now()) + 100 + rand.Int64N(2000)
		var reply wire.Value
		err = w.call(&m.Send, func() (err error) {
			reply, err = management.Call("schedule-message", amqptest.Map{"messages", []any{amqptest.Map{"message", w.encode(m, w.size(), 0)}}})
			return err
		})
		if err == nil && rand.N(2) == 0 {
			err = w.call(&m.Cancel, func() error {
				_, err := management.Call("cancel-scheduled-message", amqptest.Map{"sequence-numbers", reply.Get("sequence-numbers")})
				return err
			})
		}
	}
	return err
}

// Probe sends one message through a node.
func (w *Workload) Probe(address string) error { return w.sendNow(address, work, 0) }

// Flood sends about that many bytes through a node, so that snapshots fall due.
func (w *Workload) Flood(address string, bytes int) error {
	return w.sendNow(address, work, slices.Repeat([]int{largeBytes}, 1+bytes/largeBytes)...)
}

// Pin sends the message that expires into the dead-letter queue of Pinned.
func (w *Workload) Pin(address string) error { return w.sendNow(address, pinned, w.BodyBytes) }

func (w *Workload) sendNow(address string, entity int, sizes ...int) error {
	return w.connected(context.Background(), address, func(conn *lean.Conn) error {
		link := conn.Sender(w.History.Entities[entity].Path)
		if err := conn.Attached(); err != nil {
			return err
		}
		var last *history.Message
		for _, size := range sizes {
			last = w.newMessage(entity)
			w.send(link, last, size, 0)
		}
		if err := conn.Await(conn.Idle); err != nil || last.Send.Outcome == history.Acknowledged {
			return err
		}
		return errors.New("the send was rejected")
	})
}
