package api

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/jsonl"
)

const (
	// reasonStep is how many dead letters one request reads.
	reasonStep = 10_000
	// MaxReasons bounds the groups, since a receiver may put an id into every reason.
	MaxReasons = 200
	// reasonBytes bounds the text of the groups, since a reason and its description can have 64 KiB.
	reasonBytes = 512 << 10
)

// Reasons groups one stretch of a dead-letter queue. Ask again from Next and Add the answers, until Done.
type Reasons struct {
	// Reasons has the largest group first.
	Reasons []Reason `json:"reasons"`
	// Others counts the messages whose reasons found no room.
	Others int64 `json:"others"`
	Next   int64 `json:"next"`
	Done   bool  `json:"done"`

	textBytes int
}

// Reason is the dead letters that have one reason, which is empty if none was given.
type Reason struct {
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	// These describe the first of them. Description is left empty once those of other groups have used up the room.
	Description    string    `json:"description"`
	SequenceNumber int64     `json:"sequenceNumber"`
	EnqueuedTime   time.Time `json:"enqueuedTime"`
}

// Add counts a group in.
func (r *Reasons) Add(group Reason) {
	switch at := slices.IndexFunc(r.Reasons, func(known Reason) bool { return known.Reason == group.Reason }); {
	case at >= 0:
		r.Reasons[at].Count += group.Count
	case len(r.Reasons) < MaxReasons && r.textBytes+len(group.Reason) <= reasonBytes:
		// Long descriptions, such as stack traces, must leave room for the reasons that follow.
		if r.textBytes+len(group.Description) > reasonBytes/2 {
			group.Description = ""
		}
		// A copy does not keep the rest of the message in memory.
		group.Reason, group.Description = strings.Clone(group.Reason), strings.Clone(group.Description)
		r.textBytes += len(group.Reason) + len(group.Description)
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
func deadLettersOf(r *http.Request) model.Path {
	path := pathOf(r)
	path.Sub = max(path.Sub, model.DeadLetterQueue)
	return path
}

func groupReasons(caller *broker.Client, r *http.Request) (any, error) {
	q := queryOf(r)
	groups := Reasons{Reasons: []Reason{}, Next: q.number("from", 0, math.MaxInt64)}
	if q.err != nil {
		return nil, q.err
	}
	for read := 0; read < reasonStep && !groups.Done; {
		page, err := caller.Source(deadLettersOf(r)).Peek(r.Context(), broker.PeekQuery{From: groups.Next, Most: model.MaxPeekMessages, WithoutBody: true})
		if err != nil {
			return nil, err
		}
		for _, dead := range page.Messages {
			reason, _ := dead.Get(model.DeadLetterReason)
			description, _ := dead.Get(model.DeadLetterErrorDescription)
			groups.Add(Reason{reason.String(), 1, description.String(), dead.Sequence, jsonl.Time(dead.EnqueuedAt)})
			groups.Next = dead.Sequence + 1
		}
		page.Close()
		read, groups.Done = read+len(page.Messages), len(page.Messages) == 0
	}
	groups.Sort()
	return groups, nil
}
