package amqp

import (
	"fmt"
	"strings"

	"raftbus/transport/amqp/wire"
)

// Error conditions of the specification.
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	ResourceLocked        = "amqp:resource-locked"
	NotAllowed            = "amqp:not-allowed"
	InvalidField          = "amqp:invalid-field"
	NotImplemented        = "amqp:not-implemented"
	IllegalState          = "amqp:illegal-state"
	ConnectionForced      = "amqp:connection:forced"
	FramingError          = "amqp:connection:framing-error"
	HandleInUse           = "amqp:session:handle-in-use"
	DetachForced          = "amqp:link:detach-forced"
	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"
	TransactionUnknownID  = "amqp:transaction:unknown-id"
	TransactionRollback   = "amqp:transaction:rollback"
)

// Error is an AMQP error.
type Error struct {
	Condition   string
	Description string
	// Info is read from a peer's error and never written. It is valid only during the call that passed it.
	Info wire.Value
	// Field names the field that an InvalidField error is about, or is empty.
	Field string
}

// Errorf makes an Error.
func Errorf(condition, format string, arguments ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, arguments...)}
}

func (e *Error) Error() string { return e.Condition + ": " + e.Description }

func malformed(what string, err error) *Error {
	return Errorf(DecodeError, "The %s is malformed: %v.", what, err)
}

// encodeError shortens the description so that the frame fits the peer's frame size.
func encodeError(e *wire.Encoder, err *Error, frameSize int) {
	if err == nil {
		e.Null()
		return
	}
	const restOfFrame = 160
	description := err.Description[:min(len(err.Description), frameSize-restOfFrame)]
	mark := e.Composite(wire.Error)
	e.Symbol(err.Condition)
	e.String(strings.ToValidUTF8(description, "?"))
	if err.Field == "" {
		e.Null()
	} else {
		info := e.Map()
		e.Symbol("invalid-field")
		e.Symbol(err.Field)
		e.End(info)
	}
	e.End(mark)
}

func decodeError(outer *wire.Items) *Error {
	value := outer.Typed(wire.Described)
	if value.IsNull() {
		return nil
	}
	_, list := value.Composite()
	fields := list.Items()
	err := &Error{Condition: fields.Text(), Description: fields.Text(), Info: fields.Typed(wire.Map)}
	outer.Fail(fields.Err())
	return err
}

// Outcome is how a delivery ended.
type Outcome uint8

// The outcomes. Declared answers a transaction's declare.
const (
	NoOutcome Outcome = iota
	Accepted
	Rejected
	Released
	Modified
	Declared
)

// State is the state of a delivery.
type State struct {
	Outcome Outcome
	// DeliveryFailed and UndeliverableHere belong to Modified.
	DeliveryFailed, UndeliverableHere bool
	// Transactional makes the outcome part of the transaction TransactionID.
	Transactional bool
	// TransactionID is also the id that Declared announces.
	TransactionID string
	// Error belongs to Rejected, and may be nil.
	Error *Error
	// Annotations is read from a peer's Modified and never written. It is valid only during the call that passed it.
	Annotations wire.Value
}

// Rejection is the state of a delivery refused with err.
func Rejection(err *Error) State { return State{Outcome: Rejected, Error: err} }

// isPlain reports whether the outcome says it all, so that neighbours can share a disposition.
func (s *State) isPlain() bool {
	return !s.Transactional && (s.Outcome == Accepted || s.Outcome == Released)
}

func (s *State) encode(e *wire.Encoder, frameSize int) {
	if !s.Transactional {
		s.encodeOutcome(e, frameSize)
		return
	}
	mark := e.Composite(wire.TransactionalState)
	e.Binary([]byte(s.TransactionID))
	s.encodeOutcome(e, frameSize)
	e.End(mark)
}

func (s *State) encodeOutcome(e *wire.Encoder, frameSize int) {
	switch s.Outcome {
	case NoOutcome:
		e.Null()
	case Accepted:
		e.End(e.Composite(wire.Accepted))
	case Released:
		e.End(e.Composite(wire.Released))
	case Rejected:
		mark := e.Composite(wire.Rejected)
		encodeError(e, s.Error, frameSize)
		e.End(mark)
	case Modified:
		mark := e.Composite(wire.Modified)
		e.Bool(s.DeliveryFailed)
		e.Bool(s.UndeliverableHere)
		e.Null()
		e.End(mark)
	case Declared:
		mark := e.Composite(wire.Declared)
		e.Binary([]byte(s.TransactionID))
		e.End(mark)
	}
}

// maxTransactionIDSize is set by the specification.
const maxTransactionIDSize = 32

func (s *State) decode(outer *wire.Items) {
	value := outer.Typed(wire.Described)
	if value.IsNull() {
		return
	}
	descriptor, list := value.Composite()
	fields := list.Items()
	switch {
	case descriptor == wire.Accepted:
		s.Outcome = Accepted
	case descriptor == wire.Released:
		s.Outcome = Released
	case descriptor == wire.Rejected:
		s.Outcome, s.Error = Rejected, decodeError(&fields)
	case descriptor == wire.Modified:
		s.Outcome = Modified
		s.DeliveryFailed, s.UndeliverableHere, s.Annotations = fields.Bool(), fields.Bool(), fields.Typed(wire.Map)
	case descriptor == wire.TransactionalState && !s.Transactional:
		s.Transactional, s.TransactionID = true, string(fields.Typed(wire.Binary).Bytes())
		if len(s.TransactionID) > maxTransactionIDSize {
			fields.Fail(fmt.Errorf("a transaction id is over the limit of %d bytes", maxTransactionIDSize))
		}
		s.decode(&fields)
	case descriptor != wire.Received:
		fields.Fail(fmt.Errorf("unknown delivery state 0x%x", uint64(descriptor)))
	}
	outer.Fail(fields.Err())
}

// TransactionRequest is a message sent to a transaction coordinator.
type TransactionRequest struct {
	// Discharge ends the transaction ID, and rolls it back if Fail is set. Otherwise the request is a declare.
	Discharge bool
	ID        string
	Fail      bool
}

// DecodeTransactionRequest reads the amqp-value body of a message sent to a coordinator.
func DecodeTransactionRequest(body wire.Value) (TransactionRequest, *Error) {
	var request TransactionRequest
	descriptor, list := body.Composite()
	fields := list.Items()
	switch descriptor {
	case wire.Declare:
		if !fields.Next().IsNull() {
			return request, Errorf(NotImplemented, "Distributed transactions are not supported.")
		}
	case wire.Discharge:
		request = TransactionRequest{Discharge: true, ID: string(fields.Typed(wire.Binary).Bytes()), Fail: fields.Bool()}
	default:
		return request, Errorf(DecodeError, "A coordinator takes only declare and discharge.")
	}
	if err := fields.Err(); err != nil {
		return request, malformed("transaction request", err)
	}
	return request, nil
}
