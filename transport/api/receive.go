package api

import (
	"context"
	"net/http"
	"time"

	"raftbus/broker"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
)

const (
	// MaxWait bounds how long one request waits for a message.
	MaxWait = 20 * time.Second
	// leastWait lets a session be granted although the request wants no wait.
	leastWait = time.Second
	// receiveBytes ends a batch early. A batch always has its first message.
	receiveBytes = 4 << 20
)

// Receive asks for messages under a lock, to be settled with Settle.
type Receive struct {
	// Most is cut to fsm.MaxPeekMessages.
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

// held is an answer whose response stays open until the client leaves, or for a time.
type held struct {
	body  any
	until time.Time
}

func receive(caller *broker.Client, r *http.Request, ask *Receive) (any, error) {
	most, path := min(ask.Most, fsm.MaxPeekMessages), pathOf(r)
	if most < 1 || ask.Session != nil && ask.NextSession {
		return nil, invalid("most must be at least 1, and only one of session and nextSession may be given.")
	}
	wait := min(message.Duration(max(ask.WaitMilliseconds, 0)).Std(), MaxWait)
	deadline := time.Now().Add(wait)
	ready, closed := make(chan struct{}, 1), make(chan *broker.Error, 1)
	options := broker.ReceiverOptions{
		OnClosed: func(reason *broker.Error) { closed <- reason },
		OnReady: func() {
			select {
			case ready <- struct{}{}:
			default:
			}
		},
	}
	received := Received{Messages: []jsonl.Message{}, LockTokens: [][]byte{}}
	receiver, err := openReceiver(r.Context(), caller, path, ask, options, max(wait, leastWait))
	if receiver == nil {
		return received, err
	}
	receiver.SetCredit(most)
	// This tells an empty entity from a cluster that does not answer.
	if err := caller.CheckManagement(r.Context(), path); err != nil {
		return nil, err
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for size, waiting := 0, true; len(received.Messages) < most && size < receiveBytes; {
		if delivery := new(broker.Delivery); receiver.Next(delivery) {
			received.Messages = append(received.Messages, jsonl.OfStored(path, &delivery.Message, &delivery.Envelope))
			received.LockTokens = append(received.LockTokens, delivery.Token[:])
			size, waiting = size+int(delivery.Size), false
			continue
		}
		if !waiting && !receiver.Pending() {
			break
		}
		select {
		case <-ready:
		case <-timer.C:
			waiting = false
		case reason := <-closed:
			return nil, reason
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	// What was granted and is not in the answer goes back now, and not after a slow client has read it.
	receiver.SetCredit(0)
	if _, until, holds := receiver.Session(); holds && len(received.Messages) > 0 {
		return held{received, until.Std()}, nil
	}
	return received, nil
}

// openReceiver returns nil and no error if no session became available.
func openReceiver(ctx context.Context, caller *broker.Client, path fsm.Path, ask *Receive, options broker.ReceiverOptions, wait time.Duration,
) (*broker.Receiver, error) {
	if ask.NextSession {
		options.Session = fsm.NextSession
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		receiver, err := caller.OpenReceiver(waiting, path, options)
		if broker.HasCode(err, broker.Timeout) {
			// This tells an idle entity from a cluster that does not answer.
			err = caller.CheckManagement(ctx, path)
		}
		return receiver, err
	}
	if ask.Session != nil {
		options.Session, options.SessionID = fsm.NamedSession, *ask.Session
	}
	// The client's previous request may still be letting the session go.
	const pause = 50 * time.Millisecond
	for deadline := time.Now().Add(wait); ; time.Sleep(pause) {
		receiver, err := caller.OpenReceiver(ctx, path, options)
		if !broker.HasCode(err, fsm.SessionCannotBeLocked) || time.Now().After(deadline) {
			return receiver, err
		}
	}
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
		if len(token) != len(fsm.LockToken{}) {
			return nil, invalid("Lock token %d is not one that a receive gave.", i+1)
		}
		if settlements[i].Token = fsm.LockToken(token); ask.Release {
			settlements[i].Disposition = fsm.Release
		}
	}
	return struct{}{}, caller.Settle(r.Context(), pathOf(r), settlements...)
}
