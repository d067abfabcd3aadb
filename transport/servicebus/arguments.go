package servicebus

import (
	"fmt"
	"math"
	"slices"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp/wire"
)

// maxArguments is more than the broker takes in any one request. It bounds the memory spent on finding that out.
const maxArguments = 25_000

// These methods read a request's body. An operation reads all it needs and then looks at request.invalid.

func (r *request) fail(err error) {
	if r.invalid == nil && err != nil {
		r.invalid = malformed("request", err)
	}
}

func (r *request) expected(key, what string) { r.fail(fmt.Errorf("%s must be %s", key, what)) }

// only refuses any other argument. An operation that deletes by criteria would delete too much if it ignored one.
func (r *request) only(known ...string) {
	for entries := r.body.Items(); entries.More(); entries.Skip(1) {
		if key := entries.Next().Text(); !slices.Contains(known, key) {
			r.fail(fmt.Errorf("the argument %.100q is not supported", key))
		}
	}
}

func (r *request) integer(key string) int64 {
	number, ok := r.body.Get(key).Int()
	if !ok {
		r.expected(key, "an integer")
	}
	return number
}

func (r *request) count(key string) int {
	number := r.integer(key)
	if number < 0 {
		r.expected(key, "at least 0")
	}
	return int(min(number, math.MaxInt32))
}

func (r *request) timestamp(key string) message.Time {
	value := r.body.Get(key)
	if _, isInteger := value.Int(); !isInteger && value.Type() != wire.Timestamp {
		r.expected(key, "a timestamp")
	}
	return message.Time(value.Bits())
}

func (r *request) text(key string) string {
	value := textValue(r.body.Get(key))
	if value.IsNull() {
		r.expected(key, "a string")
	}
	return value.Text
}

// listOf reads a list or an array, whichever the SDK chose.
func listOf[T any](r *request, key, what string, read func(wire.Value) (T, bool)) []T {
	value := r.body.Get(key)
	items := value.Items()
	if value.Type() != wire.List && value.Type() != wire.Array || items.Len() > maxArguments {
		r.expected(key, fmt.Sprintf("an array of at most %d %s", maxArguments, what))
		return nil
	}
	list := make([]T, items.Len())
	for i := range list {
		var ok bool
		if list[i], ok = read(items.Next()); !ok {
			r.expected(key, "an array of "+what)
			return nil
		}
	}
	return list
}

func (r *request) sequenceNumbers() []int64 {
	return listOf(r, "sequence-numbers", "integers", wire.Value.Int)
}

func (r *request) lockTokens() []model.LockToken {
	return listOf(r, "lock-tokens", "uuids", func(item wire.Value) (token model.LockToken, ok bool) {
		copy(token[:], item.Bytes())
		return token, item.Type() == wire.UUID
	})
}

// sessionID is the session that the request names, or else that of its link, since Go's SDK often names only the link. It may be null.
func (r *request) sessionID() message.Value {
	id := textValue(r.body.Get("session-id"))
	if id.IsNull() && r.associated.Receiver != nil {
		held, _, _ := r.associated.Receiver.Session()
		return message.StringValue(held)
	}
	return id
}

// holder finds the receiver on this connection that holds the request's session.
func (r *request) holder() (*broker.Receiver, error) {
	id := r.sessionID()
	if id.IsNull() {
		r.expected("session-id", "a string")
		return nil, r.invalid
	}
	if r.associated.Receiver != nil {
		if held, _, _ := r.associated.Receiver.Session(); held == id.Text {
			return r.associated.Receiver, r.client.Credentials.CheckLocally(r.entity, model.ListenRight)
		}
	}
	holder, err := r.client.Source(r.entity).SessionReceiver(id.Text)
	if err == nil && r.associated.Excludes(holder) {
		return nil, model.ErrSessionLockLost
	}
	return holder, err
}

// holdsSession reports whether the request names a session, and that is held on this connection.
func (r *request) holdsSession() bool {
	if r.sessionID().IsNull() {
		return false
	}
	holder, err := r.holder()
	return err == nil && holder.SessionLock().Stands()
}
