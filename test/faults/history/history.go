// Package history records what clients asked of a cluster and were told, and checks it against the
// invariants in docs/guarantees.md.
//
// Any goroutine may add a record, and then owns it. Check and Write need all of them to have stopped.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// Moment is a time on the clients' common clock, from the start of the run. Zero is never.
type Moment = time.Duration

// Stamp is a time on the broker's clock, in Unix milliseconds.
type Stamp = int64

// Outcome is what a client learned of a request.
type Outcome uint8

// A timeout or a broken connection leaves the outcome Unknown.
const (
	Unknown Outcome = iota
	Acknowledged
	Refused
)

// Request is one thing that a client asked for. The zero value was never made.
type Request struct {
	Start, End Moment
	Outcome    Outcome
}

func (r Request) acknowledged() bool { return r.Outcome == Acknowledged }
func (r Request) possible() bool     { return r.Start != 0 && r.Outcome != Refused }

// Entity is a queue or subscription that is received from, together with its dead-letter queue.
type Entity struct {
	Path          string
	Deduplicates  bool
	MaxDeliveries uint32
	// Deletes marks receive-and-delete, and InFlight sums the credit that its links had when they broke.
	Deletes  bool
	InFlight int
}

// Message is one message id. With duplicate detection, Send spans all attempts up to the first acknowledged one.
type Message struct {
	ID int
	// Group is the id of the first message in its batch or transaction, or else its own.
	Group int
	// Entities has a bit for each entity that should get a copy.
	Entities uint32
	// Session is empty for none. The messages of a session have one sender, which sends them in the order of their ids.
	Session string `json:",omitzero"`
	Due     Stamp  `json:",omitzero"`
	Expires bool   `json:",omitzero"`
	Send    Request
	Cancel  Request `json:",omitzero"`
}

// Action is a kind of settlement.
type Action uint8

// A message got by receive-and-delete counts as an acknowledged Complete.
const (
	None Action = iota
	Complete
	Abandon
	DeadLetter
	Defer
)

// Delivery is one arrival of a message at a client.
type Delivery struct {
	Message, Entity int
	Dead            bool `json:",omitzero"`
	Changed         bool `json:",omitzero"`
	// Foreign marks a message that was sent to another namespace.
	Foreign                 bool `json:",omitzero"`
	Sequence                int64
	EnqueuedAt, LockedUntil Stamp
	Count                   uint32
	Received                Moment
	// Fetched marks a message that was asked for by its sequence number.
	Fetched bool `json:",omitzero"`
	// RenewedUntil is the end of the lock according to its last acknowledged renewal, or zero.
	RenewedUntil Stamp `json:",omitzero"`
	// Hold is the id of the session hold that it came in, or zero.
	Hold int `json:",omitzero"`
	// SettledIn is the hold from which it was settled by token, or zero. After a takeover that is another one.
	SettledIn int `json:",omitzero"`
	Action    Action
	Settle    Request
	// Transaction is the Group of the messages that were sent together with the settlement, or zero.
	Transaction int `json:",omitzero"`
}

// Hold is one acceptance of a session. Its holder reads the state, and may then write the hold's id to it.
type Hold struct {
	ID          int
	Session     string
	LockedUntil Stamp
	Accepted    Moment
	// Found is the id that Read gave, or zero for no state.
	Found       int
	Read, Write Request
}

// Lead says that from a moment on the broker's clock may be ahead of the clients'.
type Lead struct {
	From Moment
	By   time.Duration
}

// Violation is a broken invariant.
type Violation struct{ Invariant, Text string }

func (v Violation) String() string { return v.Invariant + ": " + v.Text }

// History is one run.
type History struct {
	Origin       time.Time
	LockDuration time.Duration
	Entities     []Entity
	// Drained means that every entity was seen empty at the end. Without it nothing can be called lost.
	Drained bool

	mutex      sync.Mutex
	leads      []Lead
	voidings   []Request
	messages   []*Message
	deliveries []*Delivery
	holds      []*Hold
	archives   []Archive
	reported   []Violation
}

// Now is the present moment.
func (h *History) Now() Moment { return max(time.Since(h.Origin), 1) }

// Begin starts a request.
func (h *History) Begin() Request { return Request{Start: h.Now()} }

// Finish ends a request.
func (h *History) Finish(request *Request, outcome Outcome) {
	request.End, request.Outcome = h.Now(), outcome
}

// AddMessage gives a message its id.
func (h *History) AddMessage(message Message) *Message {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.messages = append(h.messages, &message)
	if message.ID = len(h.messages); message.Group == 0 {
		message.Group = message.ID
	}
	return &message
}

// AddDelivery records a delivery. Those of one hold must be added in the order of their arrival.
func (h *History) AddDelivery(delivery Delivery) *Delivery {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.deliveries = append(h.deliveries, &delivery)
	return &delivery
}

// AddHold gives a hold its id.
func (h *History) AddHold(hold Hold) *Hold {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.holds = append(h.holds, &hold)
	hold.ID = len(h.holds)
	return &hold
}

// AddInFlight counts the credit of a receive-and-delete link that broke.
func (h *History) AddInFlight(entity, credit int) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.Entities[entity].InFlight += credit
}

// AllowLead lets the broker's clock be that far ahead from now on.
func (h *History) AllowLead(by time.Duration) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.leads = append(h.leads, Lead{h.Now(), by})
}

// VoidLocks ends the request for a forced promotion, during which every lock ended.
func (h *History) VoidLocks(promotion Request) {
	h.Finish(&promotion, Acknowledged)
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.voidings = append(h.voidings, promotion)
}

// Latest is the furthest that the broker's clock may have come at a moment.
func (h *History) Latest(at Moment) Stamp {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	var ahead time.Duration
	for _, lead := range h.leads {
		if lead.From <= at {
			ahead = max(ahead, lead.By)
		}
	}
	return h.Origin.Add(at + ahead).UnixMilli()
}

// Report records a violation that was seen while the cluster ran.
func (h *History) Report(invariant, format string, values ...any) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.reported = append(h.reported, Violation{invariant, fmt.Sprintf(format, values...)})
}

// Size counts the acknowledged sends and the deliveries.
func (h *History) Size() (acknowledged, deliveries int) {
	for _, message := range h.messages {
		if message.Send.acknowledged() {
			acknowledged++
		}
	}
	return acknowledged, len(h.deliveries)
}

// Write writes the history as JSON Lines.
func (h *History) Write(w io.Writer) error {
	out := json.NewEncoder(w)
	return errors.Join(out.Encode(h), writeAll(out, "lead", h.leads), writeAll(out, "voiding", h.voidings),
		writeAll(out, "message", h.messages), writeAll(out, "delivery", h.deliveries), writeAll(out, "hold", h.holds),
		writeAll(out, "archive", h.archives))
}

func writeAll[T any](out *json.Encoder, kind string, records []T) error {
	for _, record := range records {
		if err := out.Encode(map[string]T{kind: record}); err != nil {
			return err
		}
	}
	return nil
}
