package api

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"raftbus/broker"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
)

const (
	// reasonStep is how many dead letters one request reads.
	reasonStep = 10_000
	// MaxReasons bounds the groups, since a receiver may put an id into every reason.
	MaxReasons = 200
)

// Reasons groups one stretch of a dead-letter queue. Ask again from Next and Add the answers, until Done.
type Reasons struct {
	// Reasons has the largest group first.
	Reasons []Reason `json:"reasons"`
	// Others counts the messages whose reasons found no room.
	Others int64 `json:"others"`
	Next   int64 `json:"next"`
	Done   bool  `json:"done"`
}

// Reason is the dead letters that have one reason, which is empty if none was given.
type Reason struct {
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	// These describe the first of them.
	Description    string    `json:"description"`
	SequenceNumber int64     `json:"sequenceNumber"`
	EnqueuedTime   time.Time `json:"enqueuedTime"`
}

// Add counts a group in.
func (r *Reasons) Add(group Reason) {
	switch at := slices.IndexFunc(r.Reasons, func(known Reason) bool { return known.Reason == group.Reason }); {
	case at >= 0:
		r.Reasons[at].Count += group.Count
	case len(r.Reasons) < MaxReasons:
		r.Reasons = append(r.Reasons, group)
	default:
		r.Others += group.Count
	}
}

// Sort puts the largest group first.
func (r *Reasons) Sort() {
	slices.SortStableFunc(r.Reasons, func(a, b Reason) int { return cmp.Compare(b.Count, a.Count) })
}

// deadLettersOf takes an entity's path to mean its dead-letter queue.
func deadLettersOf(r *http.Request) fsm.Path {
	path := pathOf(r)
	path.Sub = max(path.Sub, fsm.DeadLetterQueue)
	return path
}

func groupReasons(caller *broker.Client, r *http.Request) (any, error) {
	q := queryOf(r)
	groups := Reasons{Reasons: []Reason{}, Next: q.number("from", 0, math.MaxInt64)}
	if q.err != nil {
		return nil, q.err
	}
	for read := 0; read < reasonStep && !groups.Done; {
		page, err := caller.Peek(r.Context(), deadLettersOf(r), broker.PeekQuery{From: groups.Next, Most: fsm.MaxPeekMessages, WithoutBody: true})
		if err != nil {
			return nil, err
		}
		for _, dead := range page {
			reason, _ := dead.Get(fsm.DeadLetterReason)
			description, _ := dead.Get(fsm.DeadLetterErrorDescription)
			groups.Add(Reason{reason.String(), 1, description.String(), dead.Sequence, jsonl.Time(dead.EnqueuedAt)})
			groups.Next = dead.Sequence + 1
		}
		read, groups.Done = read+len(page), len(page) < fsm.MaxPeekMessages
	}
	groups.Sort()
	return groups, nil
}

// Sweep is one step of a purge or a redrive. Repeat it, on any node, with From and Through set to
// the answer's Next and Through, until Done. To repeat a step whose answer was lost does no harm.
// For one message, set both to its sequence number.
type Sweep struct {
	// Action is "purge" or "redrive". A redrive takes an entity's path to mean its dead-letter queue.
	Action string `json:"action"`
	DryRun bool   `json:"dryRun,omitempty"`
	// A Through of zero means the last message so far.
	From    int64 `json:"from,omitempty"`
	Through int64 `json:"through,omitempty"`
	// Most limits the messages selected in this step.
	Most int `json:"most,omitempty"`
	// These narrow the selection. Where is an SQL filter.
	Where   string  `json:"where,omitempty"`
	Reason  *string `json:"reason,omitempty"`
	Session *string `json:"session,omitempty"`
}

// SweepStep is the answer to a Sweep.
type SweepStep struct {
	Examined int `json:"examined"`
	// Selected were acted on, or in a dry run would have been. Skipped matched, but are locked or have nowhere to go.
	Selected int   `json:"selected"`
	Skipped  int   `json:"skipped"`
	Next     int64 `json:"next"`
	Through  int64 `json:"through"`
	Done     bool  `json:"done"`
}

func optional(text *string) message.Value {
	if text == nil {
		return message.Value{}
	}
	return message.StringValue(*text)
}

func sweep(caller *broker.Client, r *http.Request, ask *Sweep) (any, error) {
	path, command := pathOf(r), fsm.Sweep{
		DryRun: ask.DryRun, From: ask.From, Through: ask.Through, Most: ask.Most,
		Where: ask.Where, Reason: optional(ask.Reason), SessionID: optional(ask.Session),
	}
	switch {
	case min(ask.From, ask.Through, int64(ask.Most)) < 0:
		return nil, invalid("from, through and most must not be negative.")
	case ask.Action == "redrive":
		path, command.Action = deadLettersOf(r), fsm.Redrive
	case ask.Action != "purge":
		return nil, invalid("The action %.40q is not purge or redrive.", ask.Action)
	}
	step, err := caller.Sweep(r.Context(), path, command)
	return SweepStep{Examined: step.Examined, Selected: step.Selected, Skipped: step.Skipped, Next: step.Next, Through: step.Through, Done: step.Done}, err
}
