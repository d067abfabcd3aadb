package api

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"time"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/jsonl"
)

// MaxWait bounds how long one request waits for a message.
const MaxWait = 20 * time.Second

// Receive asks for messages under a lock, to be settled with Settle.
type Receive struct {
	// Most is cut to model.MaxPeekMessages.
	Most int `json:"most"`
	// WaitMilliseconds is for the first message, and is cut to MaxWait.
	WaitMilliseconds int64 `json:"waitMilliseconds,omitempty"`
	// An entity with sessions needs one of these.
	Session     *string `json:"session,omitempty"`
	NextSession bool    `json:"nextSession,omitempty"`
}

// Received is the answer to Receive. With a session, the response stays open after this value:
// the session and the locks are held until the client closes it.
type Received struct {
	Messages []jsonl.Message `json:"messages"`
	// LockTokens has one token for each message.
	LockTokens [][]byte `json:"lockTokens"`
}

func receive(caller *broker.Client, r *http.Request, ask *Receive) (any, error) {
	query := broker.ReceiveQuery{Most: min(ask.Most, model.MaxPeekMessages), Wait: min(message.Duration(max(ask.WaitMilliseconds, 0)).Std(), MaxWait)}
	switch {
	case query.Most < 1 || ask.Session != nil && ask.NextSession:
		return nil, invalid("most must be at least 1, and only one of session and nextSession may be given.")
	case ask.NextSession:
		query.Session = model.NextSession
	case ask.Session != nil:
		query.Session, query.SessionID = model.NamedSession, *ask.Session
	}
	answer, sessionLockedUntil, err := caller.Source(pathOf(r)).Receive(r.Context(), query)
	if err != nil {
		return nil, err
	}
	tokens, _ := json.Marshal(mapped(answer.Messages, func(d **broker.Delivery) []byte { return (*d).Token[:] })) // Bytes always encode.
	return download(func(w http.ResponseWriter) {
		writeMessages(w, pathOf(r), answer, math.MaxInt, `,"lockTokens":`+string(tokens))
		if sessionLockedUntil != 0 {
			_ = http.NewResponseController(w).Flush() // A failure means that the client has gone.
			ctx, cancel := context.WithDeadline(r.Context(), sessionLockedUntil.Std())
			defer cancel()
			<-ctx.Done()
		}
	}), nil
}

// Settle ends locks, all or none.
type Settle struct {
	LockTokens [][]byte `json:"lockTokens"`
	// Release gives the messages back without counting a delivery. Otherwise they are completed.
	Release bool `json:"release,omitempty"`
}

func settle(caller *broker.Client, r *http.Request, ask *Settle) (any, error) {
	settlements := make([]broker.Settlement, len(ask.LockTokens))
	for i, token := range ask.LockTokens {
		if len(token) != len(model.LockToken{}) {
			return nil, invalid("Lock token %d is not one that a receive gave.", i+1)
		}
		settlements[i].Token = model.LockToken(token)
		if ask.Release {
			settlements[i].Disposition = model.Release
		}
	}
	return struct{}{}, caller.Source(pathOf(r)).Settle(r.Context(), settlements...)
}
