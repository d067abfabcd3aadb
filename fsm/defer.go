package fsm

import (
	"cmp"

	"raftbus/fsm/codec"
	"raftbus/fsm/model"
	"raftbus/fsm/table"
)

// ReceiveDeferred locks deferred messages by sequence number, all or none.
// Result.Value is their []Envelope, in the order asked for.
type ReceiveDeferred struct {
	Queue     QueueID
	Sequences []int64
	// Receiver must hold the messages' session, if the queue has sessions.
	Receiver ReceiverID
	// Deleting is as in Attach.
	Deleting bool
}

func (receive *ReceiveDeferred) code(c *codec.Coder) {
	receive.Queue.code(c)
	codec.List(c, &receive.Sequences, codec.Int)
	codec.Uint(c, &receive.Receiver)
	codec.Bool(c, &receive.Deleting)
}

func (receive *ReceiveDeferred) apply(m *Machine, from *lease) Result {
	q, err := m.liveQueue(receive.Queue)
	if err != nil {
		return refuse(err)
	}
	if from == nil {
		return refuse(errNoLease)
	}
	var holder receiverFacts
	if q.hasSessions() {
		r, err := m.sessionHolder(from, receive.Receiver)
		if err != nil || r.queue != q {
			return refuse(model.ErrSessionLockLost)
		}
		holder = r.receiverFacts
	}
	if err := cmp.Or(q.checkReceivable(), m.checkDeferred(q, receive.Sequences, holder.session)); err != nil {
		return refuse(err)
	}
	envelopes := make([]model.Envelope, len(receive.Sequences))
	for i, sequence := range receive.Sequences {
		envelopes[i] = m.lock(q, sequence, unreadyRecord{
			record: m.takeUnready(q, sequence).record, epoch: from.Epoch, unseen: receive.Deleting,
			grant: unaskedGrant(holder.handle, sequence),
		})
	}
	m.touch(q.entity)
	return Result{Value: envelopes}
}

// unaskedGrant is the key in grants of a lock that no credit has asked for. A receiver's own
// grants count up from zero, so it never meets them and no Recall takes it.
func unaskedGrant(handle uint64, sequence int64) table.Key {
	return table.Key{Run: handle, Number: 1<<63 | uint64(sequence)}
}

// checkDeferred also applies expiry, which for a deferred message happens only when it is asked for.
func (m *Machine) checkDeferred(q *queue, sequences []int64, session sessionID) *model.Error {
	asked := make(map[int64]bool, len(sequences))
	for _, sequence := range sequences {
		unready, found := m.unready.Get(q.key(sequence))
		found = found && unready.waitState == waitDeferred && unready.session == session && !asked[sequence]
		if found && m.isExpired(q, sequence, &unready.record) {
			m.expire(q, sequence, m.takeUnready(q, sequence).record)
			found = false
		}
		if !found {
			return model.Errorf(model.MessageNotFound, "Failed to lock one or more specified messages. The message %d does not exist, is not deferred, or is locked.", sequence)
		}
		asked[sequence] = true
	}
	return nil
}
