package model

import (
	"fmt"
	"strings"
)

// Code is the kind of a refusal. Transports map it to their protocol's condition or status.
type Code string

// The refusals of the machine.
const (
	NotFound              Code = "NotFound"
	AlreadyExists         Code = "AlreadyExists"
	Conflict              Code = "Conflict"
	InvalidArgument       Code = "InvalidArgument"
	OutOfRange            Code = "OutOfRange"
	NotAllowed            Code = "NotAllowed"
	EntityDisabled        Code = "EntityDisabled"
	QuotaExceeded         Code = "QuotaExceeded"
	MessageLockLost       Code = "MessageLockLost"
	MessageNotFound       Code = "MessageNotFound"
	SessionLockLost       Code = "SessionLockLost"
	SessionCannotBeLocked Code = "SessionCannotBeLocked"
)

// Error is a refusal: nothing was changed. Where SDKs or their users match on
// Service Bus's wording, Text has that wording.
type Error struct {
	Code Code
	Text string
}

func (e *Error) Error() string { return e.Text }

// Errorf makes an Error.
func Errorf(code Code, format string, arguments ...any) *Error {
	return &Error{Code: code, Text: fmt.Sprintf(format, arguments...)}
}

// EntityNotFound is the refusal for a path that names nothing.
func EntityNotFound(path string) *Error {
	return Errorf(NotFound, "The messaging entity '%s' could not be found.", path)
}

// Refusals whose text never varies.
var (
	ErrEntityDeleted   = &Error{NotFound, "The messaging entity '(deleted)' could not be found. It was deleted after this link was opened."}
	ErrMessageLockLost = &Error{MessageLockLost, "The lock supplied is invalid. Either the lock expired, or the message has already been removed from the queue."}
	ErrSessionLockLost = &Error{SessionLockLost, "The session lock has expired on the MessageSession. Accept a new MessageSession."}
)

// ErrSessionIDMissing refuses a message without a session.
var ErrSessionIDMissing = &Error{NotAllowed, "The SessionId was not set on a message, and it cannot be sent to the entity. " +
	"Entities that have session support enabled can only receive messages that have the SessionId set to a valid value."}

// NotSendable is the refusal for a send to anything but a queue or topic.
func NotSendable(path Path) *Error {
	return Errorf(NotAllowed, "Messages cannot be sent to '%s'. Send to a queue or a topic.", path)
}

// LacksMemory reports whether the error is a refusal for lack of memory in the replicated state.
func (e *Error) LacksMemory() bool {
	return e != nil && e.Code == QuotaExceeded && strings.Contains(e.Text, "not enough memory on node")
}
