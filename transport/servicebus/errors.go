package servicebus

import (
	"errors"
	"net/http"

	"raftbus/broker"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
)

const (
	conditionArgumentError = "com.microsoft:argument-error"
	conditionOutOfRange    = "com.microsoft:argument-out-of-range"
	conditionServerBusy    = "com.microsoft:server-busy"
	conditionTimeout       = "com.microsoft:timeout"
	conditionDeadLetter    = "com.microsoft:dead-letter"
)

// Refusals that only this protocol has.
const (
	notImplemented     model.Code = "NotImplemented"
	unknownTransaction model.Code = "UnknownTransaction"
)

// translation is how SDKs know a kind of refusal: by a condition, and in a reply also by a status.
type translation struct {
	condition string
	status    int32
}

var translations = map[model.Code]translation{
	model.NotFound:        {amqp.NotFound, http.StatusNotFound},
	model.AlreadyExists:   {"com.microsoft:entity-already-exists", http.StatusConflict},
	model.Conflict:        {"com.microsoft:operation-cancelled", http.StatusConflict},
	model.InvalidArgument: {conditionArgumentError, http.StatusBadRequest},
	model.OutOfRange:      {conditionOutOfRange, http.StatusBadRequest},
	model.NotAllowed:      {amqp.NotAllowed, http.StatusBadRequest},
	model.EntityDisabled:  {"com.microsoft:entity-disabled", http.StatusBadRequest},
	model.QuotaExceeded:   {amqp.ResourceLimitExceeded, http.StatusForbidden},
	model.MessageLockLost: {"com.microsoft:message-lock-lost", http.StatusGone},
	model.MessageNotFound: {"com.microsoft:message-not-found", http.StatusNotFound},
	// Java's SDK takes this condition for success if its status is 404, and Go's tries again after any other but 410.
	model.FallenDue:             {"com.microsoft:message-not-found", http.StatusGone},
	model.SessionLockLost:       {"com.microsoft:session-lock-lost", http.StatusGone},
	model.SessionCannotBeLocked: {"com.microsoft:session-cannot-be-locked", http.StatusGone},
	model.InUse:                 {amqp.ResourceLocked, http.StatusConflict},
	broker.Unauthorized:         {amqp.UnauthorizedAccess, http.StatusUnauthorized},
	broker.MessageTooLarge:      {amqp.MessageSizeExceeded, http.StatusForbidden},
	broker.Timeout:              {conditionTimeout, http.StatusRequestTimeout},
	broker.Busy:                 {conditionServerBusy, http.StatusServiceUnavailable},
	broker.Detached:             {amqp.DetachForced, http.StatusServiceUnavailable},
	broker.TransactionEnded:     {amqp.TransactionRollback, http.StatusBadRequest},
	notImplemented:              {amqp.NotImplemented, http.StatusNotImplemented},
	unknownTransaction:          {amqp.TransactionUnknownID, http.StatusBadRequest},
}

var errShuttingDown = amqp.Errorf(amqp.DetachForced, "This node is shutting down. Connect again.")

func translate(err error) (translation, string) {
	known := broker.AsError(err)
	if found, ok := translations[known.Code]; ok {
		return found, known.Text
	}
	return translation{amqp.InternalError, http.StatusInternalServerError}, known.Text
}

// refusal is err as the answer to an attach, a transfer or a settlement.
func refusal(err error) *amqp.Error {
	translated, text := translate(err)
	return &amqp.Error{Condition: translated.condition, Description: text}
}

// detachment is err as the reason for ending an open link. Go's SDK would keep
// using a link that ended with a condition that says to try again in place.
func detachment(err *broker.Error) *amqp.Error {
	if err.Code == broker.Busy || err.Code == broker.Timeout || err.Code == model.Conflict {
		return &amqp.Error{Condition: amqp.DetachForced, Description: err.Text}
	}
	return refusal(err)
}

// discarded is the refusal for a delivery whose payload was not kept.
func discarded(reason *amqp.Error) error {
	if reason.Condition == amqp.MessageSizeExceeded {
		return &broker.Error{Code: broker.MessageTooLarge, Text: reason.Description}
	}
	return model.Errorf(broker.Busy, "%s Try again.", reason.Description)
}

// malformed is the refusal for a message or request that cannot be read.
func malformed(what string, err error) error {
	code := model.InvalidArgument
	if errors.Is(err, errZeroTimeToLive) {
		code = model.OutOfRange
	}
	return model.Errorf(code, "The %s is malformed: %v.", what, err)
}

// outcome is the state that answers a transfer.
func outcome(err error) amqp.State {
	if err != nil {
		return amqp.Rejection(refusal(err))
	}
	return amqp.State{Outcome: amqp.Accepted}
}
