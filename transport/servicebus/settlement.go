package servicebus

import (
	"cmp"
	"slices"

	"raftbus/broker"
	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/amqp"
	"raftbus/transport/amqp/wire"
)

// Settle implements amqp.Producer.
func (l *receiverLink) Settle(s *amqp.Settlement) {
	if s.State.Transactional || s.State.Outcome == amqp.NoOutcome {
		l.settleLater(s)
		return
	}
	answer := answerTo(s)
	id, wantsAnswer := s.DeliveryID, !s.Settled
	l.pending.Add(1)
	done := func(err error) {
		switch {
		case !wantsAnswer:
		case err == nil:
			l.link.Out.Confirm(id, answer)
		default:
			l.refuseSettlement(id, broker.AsError(err))
		}
		l.pending.Add(-1)
	}
	if outcome := s.State.Outcome; (outcome == amqp.Rejected || outcome == amqp.Modified) && l.keepsLocks() {
		done = l.abandonIfRefused(swapGUID(s.Tag), done)
	}
	if settlement, err := l.decodeSettlement(s); err != nil {
		done(err)
	} else {
		l.receiver.Settle(settlement, done)
	}
}

// answerTo is the client's own outcome, less its error: SDKs fail on another outcome, and raise any error.
func answerTo(s *amqp.Settlement) amqp.State {
	answer := s.State
	answer.Error, answer.Annotations = nil, wire.Value{}
	return answer
}

// refuseSettlement never rejects with a condition that Go's SDK retries: its library reports
// success for a delivery that has had any answer, so the retry would hide the failure.
// When the link ends instead, SDKs try again by token, through $management.
func (l *receiverLink) refuseSettlement(deliveryID uint32, err *broker.Error) {
	switch err.Code {
	case model.InvalidArgument, model.OutOfRange:
		l.link.Out.Confirm(deliveryID, amqp.Rejection(&amqp.Error{Condition: amqp.NotAllowed, Description: err.Text}))
	case model.MessageLockLost, model.NotAllowed, model.NotFound, model.QuotaExceeded, broker.Unauthorized:
		l.link.Out.Confirm(deliveryID, amqp.Rejection(refusal(err)))
	default:
		l.detacher(l.link)(err)
	}
}

// settleLater takes a disposition that has no outcome, or one that waits for a transaction.
func (l *receiverLink) settleLater(s *amqp.Settlement) {
	key := deliveryKey{l.link, s.DeliveryID}
	earlier, stated := l.enlisted[key], s.State.Outcome != amqp.NoOutcome
	switch {
	case s.Settled && earlier != nil && (!stated || earlier.transaction.id == s.State.TransactionID):
		// The client may repeat its outcome as it forgets the delivery.
		earlier.forgotten = true
		return
	case !stated:
		l.settleByDefault(swapGUID(s.Tag), newCountdown(func() {}))
		return
	}
	switch err := l.settleInTransaction(s); {
	case s.Settled && l.enlisted[key] == nil:
		// No rollback would give it back.
		l.settleByDefault(swapGUID(s.Tag), newCountdown(func() {}))
	case s.Settled:
	case err == nil:
		l.link.Out.Acknowledge(s.DeliveryID, answerTo(s))
	case broker.HasCode(err, model.MessageLockLost) || broker.HasCode(err, model.SessionLockLost):
		// A failure is a plain rejection, since Java takes any transactional state for success.
		l.link.Out.Conclude(s.DeliveryID, outcome(err))
	default:
		// The lock stands, so the client can still settle the message in another way.
		l.link.Out.Acknowledge(s.DeliveryID, outcome(err))
	}
}

func (l *receiverLink) settleInTransaction(s *amqp.Settlement) error {
	t, err := l.findTransaction(s.State.TransactionID)
	if err != nil {
		return err
	}
	l.transacted = true
	settlement, err := l.decodeSettlement(s)
	// A refused one is enlisted too, so that the rollback gives it back.
	noRoom := t.enlist(&enlistment{from: l, deliveryID: s.DeliveryID, token: settlement.Token, answer: answerTo(s), forgotten: s.Settled})
	if err = cmp.Or(err, noRoom); err != nil {
		t.Rollback()
		return err
	}
	return t.Settle(l.receiver, settlement)
}

func (l *receiverLink) dispositionOf(state *amqp.State) model.Disposition {
	switch {
	case state.Outcome == amqp.Accepted:
		return model.Complete
	case state.Outcome == amqp.Rejected:
		return model.DeadLetter
	case state.Outcome != amqp.Modified:
		return model.Release
	case state.UndeliverableHere && !l.jms:
		// JMS says this of a message that has expired or that it cannot read, and could never fetch a deferred one.
		return model.Defer
	default:
		// SDKs disagree on delivery-failed, so it is not read.
		return model.Abandon
	}
}

func (l *receiverLink) decodeSettlement(s *amqp.Settlement) (broker.Settlement, error) {
	settlement := broker.Settlement{Token: swapGUID(s.Tag), Disposition: l.dispositionOf(&s.State)}
	var err error
	switch s.State.Outcome {
	case amqp.Modified:
		settlement.Modify, err = decodeProperties(s.State.Annotations)
	case amqp.Rejected:
		settlement.Modify, err = decodeDeadLetterInfo(s.State.Error)
	}
	if err != nil {
		return settlement, malformed("settlement", err)
	}
	return settlement, nil
}

func decodeDeadLetterInfo(reason *amqp.Error) ([]message.Property, error) {
	if reason == nil {
		return nil, nil
	}
	var properties []message.Property
	if reason.Condition != conditionDeadLetter {
		// A generic client says why in the error itself.
		properties = deadLetterProperties(message.StringValue(reason.Condition), message.StringValue(reason.Description))
	}
	info, err := decodeProperties(reason.Info)
	return dropEmptyReasons(append(properties, info...)), err
}

func deadLetterProperties(reason, description message.Value) []message.Property {
	return []message.Property{{Name: model.DeadLetterReason, Value: reason}, {Name: model.DeadLetterErrorDescription, Value: description}}
}

// dropEmptyReasons removes the nulls and empty strings that SDKs send when their user gave no reason.
func dropEmptyReasons(properties []message.Property) []message.Property {
	return slices.DeleteFunc(properties, func(p message.Property) bool { return isDeadLetterProperty(p.Name) && p.Value.String() == "" })
}
