package model

// Disposition is what a receiver does with a locked message.
type Disposition uint8

// The settlements. Abandon and Defer count a delivery; Release does not.
const (
	Complete Disposition = iota
	Abandon
	Defer
	DeadLetter
	Release
)

// RetryAfter is the property to modify that keeps an abandoned message back, in seconds. It is not stored.
const RetryAfter = "raftbus-retry-after"

// SessionChoice says which session a receiver wants.
type SessionChoice uint8

// The ways to attach.
const (
	NoSession SessionChoice = iota
	NamedSession
	NextSession
)

// SweepAction is what a Sweep does with each message that it selects.
type SweepAction uint8

// The actions of a sweep.
const (
	// Purge deletes messages in any state but locked. That of a queue or subscription covers its archive.
	Purge SweepAction = iota
	// Redrive moves dead letters to the tail of their own queue or subscription, as if newly sent there.
	// From an archive it puts copies there, or into another queue.
	Redrive
	// BatchDelete is Service Bus's operation: it deletes only messages that a receiver could get.
	BatchDelete
)
