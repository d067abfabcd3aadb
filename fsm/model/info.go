package model

import (
	"raftbus/fsm/message"
)

// EntityID names an entity for as long as it exists. It is never used again. Zero is none.
type EntityID uint32

// Event is something that an entity counts.
type Event uint8

// The numbers are stored.
const (
	Enqueue       Event = iota // a message entered the entity; a scheduled one counts when its time comes
	Deliver                    // a message was locked for a receiver
	TakeBack                   // such a lock was undone before the receiver saw the message
	ExpireLock                 // a receiver let a message lock or session lock run out
	Expire                     // a message's time to live ran out
	DropDuplicate              // duplicate detection dropped a message
	Unmatch                    // a topic's message matched no subscription
	Forward                    // a message or dead letter was forwarded
	Cancel                     // a scheduled message was cancelled
	Delete                     // a purge or batch delete removed a message
	Revive                     // a dead letter was redriven
	// EventCount is one more than the last Event.
	EventCount
)

// Totals count what has happened in an entity since it was created. They are part of the replicated state.
type Totals struct {
	Count       [EventCount]uint64
	Settlements [Release + 1]uint64
	DeadLetters [CauseCount]uint64
}

// Counts are the messages in one sub-queue, by state.
type Counts struct {
	Ready, Locked, Deferred, Scheduled int64
	// Retrying are waiting out a retry backoff.
	Retrying int64
	Bytes    int64
}

// Messages is the number in any state.
func (c Counts) Messages() int64 { return c.Ready + c.Locked + c.Deferred + c.Scheduled + c.Retrying }

// EntityInfo describes an entity at one moment.
type EntityInfo struct {
	ID   EntityID
	Kind Kind
	// Path has the spelling that the entity was created with.
	Path     Path
	Settings Settings
	Revision uint64
	// AccessedAt is zero until the first activity.
	CreatedAt, UpdatedAt, AccessedAt message.Time

	// SizeInBytes and QuotaMegabytes are those of a queue or topic. A topic's size covers its subscriptions.
	SizeInBytes, QuotaMegabytes int64
	// MemoryBytes is the entity's part of Machine.MemoryBytes. A topic's covers its subscriptions.
	MemoryBytes int64
	// Counts is indexed by SubQueue. Main includes the scheduled messages.
	Counts [TransferDeadLetterQueue + 1]Counts
	// OldestAt is when the first message of each sub-queue was enqueued, or zero. Scheduled messages do not count.
	OldestAt [TransferDeadLetterQueue + 1]message.Time
	// LastSequence is the highest sequence number given out so far.
	LastSequence int64
	Sessions     int64
	Receivers    int
	Totals       Totals
	Archive      ArchiveInfo

	// These are a topic's.
	Subscriptions, SQLFilters, CorrelationFilters int
}

// ActiveMessages is Service Bus's count: locked and deferred messages are active, scheduled ones are not.
func (i *EntityInfo) ActiveMessages() int64 {
	return i.Counts[Main].Messages() - i.Counts[Main].Scheduled
}

// MessagesIn counts the messages of one sub-queue, in any state.
func (i *EntityInfo) MessagesIn(sub SubQueue) int64 {
	if sub == Archive {
		return i.Archive.Messages
	}
	return i.Counts[sub].Messages()
}

// Messages counts every message of the entity, scheduled and dead-lettered too, but not those in its archive.
func (i *EntityInfo) Messages() (count int64) {
	for _, counts := range i.Counts {
		count += counts.Messages()
	}
	return count
}

// Size is SizeInBytes, or for a subscription the bytes of its own messages.
func (i *EntityInfo) Size() (bytes int64) {
	if i.Kind != Subscription {
		return i.SizeInBytes
	}
	for _, counts := range i.Counts {
		bytes += counts.Bytes
	}
	return bytes
}

// CheckSendable refuses a sender on anything but a queue or topic.
func (i *EntityInfo) CheckSendable(sub SubQueue) *Error {
	if i.Kind == Subscription || sub != Main {
		return NotSendable(Path{i.Path.Name, i.Path.Subscription, sub})
	}
	return nil
}

// SessionInfo describes a session that has messages, a state or a holder.
type SessionInfo struct {
	ID       string
	Messages int64
	// HolderNode is the node of the receiver that holds the session, or "".
	HolderNode  string
	LockedUntil message.Time
	// State is zero if there is none.
	State     BlobID
	StateSize uint32
	StateAt   message.Time
}
