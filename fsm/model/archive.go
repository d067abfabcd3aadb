package model

import "raftbus/fsm/message"

// MaxSettlerBytes bounds the name that an archive keeps of who settled a message. A longer one is cut.
const MaxSettlerBytes = 256

// ArchiveOutcome is how an archived message left its queue.
type ArchiveOutcome uint8

// The numbers are stored.
const (
	WasCompleted ArchiveOutcome = iota
	WasReceivedAndDeleted
	WasExpired
)

func (o ArchiveOutcome) String() string {
	return [...]string{"completed", "receivedAndDeleted", "expired"}[o]
}

// Archived is what an archive adds to a message.
type Archived struct {
	Outcome ArchiveOutcome
	At      message.Time
	// By names the key or principal that settled the message. It is empty for one that expired.
	By string
}

// ArchiveInfo describes an entity's archive, which is part of none of the entity's other counts and sizes.
type ArchiveInfo struct {
	Messages, Bytes int64
	// OldestAt is when the oldest message was archived, or zero.
	OldestAt message.Time
	// Replayed counts the copies made so far, and Evicted the messages that were dropped early for memory or disk.
	Replayed, Evicted uint64
}

// ErrArchiveIsNoQueue refuses to receive from an archive, or to put messages into it.
var ErrArchiveIsNoQueue = Errorf(NotAllowed, "An archive can only be peeked, searched, replayed and purged.")
