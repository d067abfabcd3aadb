package fsm

import (
	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Effects is what the caller has to do after one entry, in the order of the fields.
type Effects struct {
	Stored []StoredPart
	Freed  []FreedBlob

	Registered []Registration
	Outcomes   []Outcome

	Accepted []AcceptedSession
	Grants   []Grant
	Closed   []ClosedReceiver
	// Readied and Held concern only queues that have selecting receivers.
	Readied []Readied
	Held    []Held
	// Ended lists epochs that are over. Their receivers are gone, and not listed in Closed.
	Ended []Epoch
	// Contested lists the client ids that were refused to a second client.
	Contested []ContestedUse

	// Changed lists entities that were updated or deleted.
	Changed []model.EntityID
	// IdleDeletions lists those among them that AutoDeleteOnIdle deleted.
	IdleDeletions []IdleDeletion
	// ReceiversBehind lists the queues that granted messages and still have many ready.
	ReceiversBehind []model.EntityID
	// AccessChanged is set when a key or right may have been taken away.
	AccessChanged bool
}

// Recycle gives back effects that nothing refers to any more, so that the next entry can fill their lists again.
func (m *Machine) Recycle(effects *Effects) {
	*effects = Effects{Stored: emptied(effects.Stored), Freed: emptied(effects.Freed), Outcomes: emptied(effects.Outcomes), Grants: emptied(effects.Grants)}
	m.recycled = effects
}

// emptied keeps no body or result alive, and gives up a list that one unusual entry has made long.
func emptied[T any](list []T) []T {
	const longest = 4096
	if cap(list) > longest {
		return nil
	}
	clear(list)
	return list[:0]
}

// StoredPart is data to keep until its blob is freed. Data may share the entry's bytes.
type StoredPart struct {
	Blob model.BlobID
	Part uint32
	Data []byte
}

// FreedBlob is a blob that nothing refers to any more.
type FreedBlob struct {
	Blob  model.BlobID
	Parts int
}

// Registration tells the node that chose Nonce its epoch.
type Registration struct {
	Nonce [16]byte
	Epoch Epoch
}

// Outcome is the result of one command of a stream. Each command has its first outcome in the order of the stream.
type Outcome struct {
	Epoch  Epoch
	Number uint64
	// Unfinished means that the command has become a task. A second outcome, in a later entry, brings its Result.
	Unfinished bool
	Result     Result
}

// AcceptedSession tells a receiver that it now holds a session.
type AcceptedSession struct {
	LockHolder
	SessionID string
	Until     message.Time
	// Token lets another receiver take the session over. It is zero if the session is held exclusively.
	Token model.LockToken
}

// Grant is a message locked for a receiver.
type Grant struct {
	Epoch    Epoch
	Receiver ReceiverID
	// Round is the number of Recalls before this grant. A later Recall may have taken it back.
	Round    uint64
	Envelope model.Envelope
}

// Readied is a message that has arrived or come back. It may have been granted since.
type Readied struct {
	Queue    QueueID
	Sequence int64
}

// Held asks a node for a Pass, since plain receivers wait for it.
type Held struct {
	Epoch   Epoch
	Queue   QueueID
	Through int64
}

// ClosedReceiver is a receiver that the machine closed, and why.
type ClosedReceiver struct {
	Epoch    Epoch
	Receiver ReceiverID
	Err      *model.Error
}

// IdleDeletion is an entity that was deleted as idle, and the number of messages that went with it.
type IdleDeletion struct {
	Path     model.Path
	Messages int64
}
