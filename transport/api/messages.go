package api

import (
	"math"
	"net/http"
	"time"

	"raftbus/broker"
	"raftbus/fsm"
	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
)

// defaultBodyBytes is how much of each body a peek returns unless it asks for another amount.
const defaultBodyBytes = 64 << 10

// Messages is a batch to send, all or none, or a page that was peeked.
type Messages struct {
	Messages []jsonl.Message `json:"messages"`
}

func peek(caller *broker.Client, r *http.Request) (any, error) {
	q := queryOf(r)
	query := broker.PeekQuery{From: q.number("from", 0, math.MaxInt64), Most: int(q.number("top", defaultPage, MaxPage))}
	if q.Has("session") {
		query.SessionID = message.StringValue(q.Get("session"))
	}
	bodyBytes := int(q.number("bodyBytes", defaultBodyBytes, math.MaxInt32))
	if q.err != nil {
		return nil, q.err
	}
	page, err := caller.Peek(r.Context(), pathOf(r), query)
	return Messages{Messages: mapped(page, func(delivery **broker.Delivery) jsonl.Message {
		m := jsonl.OfStored(pathOf(r), &(*delivery).Message, &(*delivery).Envelope)
		m.CutBody(bodyBytes)
		return m
	})}, err
}

// Session is a session that has messages, a state or a holder.
type Session struct {
	ID       string `json:"id"`
	Messages int64  `json:"messages"`
	// HolderNode names the node of the receiver that holds the session. The list of connections names the client.
	HolderNode  string    `json:"holderNode,omitempty"`
	LockedUntil time.Time `json:"lockedUntil,omitzero"`
	StateBytes  uint32    `json:"stateBytes"`
}

// SessionPage is one page of sessions, by id.
type SessionPage struct {
	Sessions []Session `json:"sessions"`
}

func (s *server) listSessions(caller *broker.Client, r *http.Request) (any, error) {
	q := queryOf(r)
	skip, top := q.page()
	if q.err != nil {
		return nil, q.err
	}
	query := broker.SessionQuery{WithHeld: true, Skip: skip, Most: top}
	if q.Has("after") {
		query.After = message.StringValue(q.Get("after"))
	}
	page, err := caller.Sessions(r.Context(), pathOf(r), query)
	return SessionPage{Sessions: mapped(page, func(info *fsm.SessionInfo) Session {
		session := Session{ID: info.ID, Messages: info.Messages, StateBytes: info.StateSize}
		if info.HolderNode != "" {
			session.HolderNode, session.LockedUntil = s.Cluster.NameOf(info.HolderNode), jsonl.Time(info.LockedUntil)
		}
		return session
	})}, err
}
