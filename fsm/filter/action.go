package filter

import (
	"raftbus/fsm/message"
	"raftbus/fsm/text"
)

// statement is SET, or REMOVE when it has no value.
type statement struct {
	target property
	value  expression
}

var ruleNameProperty = property{name: RuleNameProperty, folded: text.Fold(RuleNameProperty)}

// Act sets RuleName and runs the action on Subject.Properties, which must be the
// caller's own clone. After an error, the changes made before it remain.
func (c *Compiled) Act(s *Subject) error {
	if !c.HasAction() {
		return nil
	}
	if s.Properties == nil {
		s.Properties = new(message.Properties)
	}
	defer restoreAddressing(s.Properties, *s.Properties)
	e, room := newEvaluation(s), maxText
	defer e.release()
	defer e.names.compact(s)
	// The first property that is added copies the list.
	s.Work += failureWork + nodeWork*int64(len(s.Properties.User))
	e.names.set(s, ruleNameProperty, message.StringValue(c.Rule.Name))
	for _, step := range c.statements {
		if err := step.run(e, &room); err != nil {
			return err
		}
	}
	return nil
}

// restoreAddressing undoes changes to the fields that Service Bus delivers as the sender set them.
func restoreAddressing(p *message.Properties, sent message.Properties) {
	fields := func(p *message.Properties) [6]*message.Value {
		return [...]*message.Value{&p.MessageID, &p.CorrelationID, &p.To, &p.ReplyTo, &p.ReplyToSessionID, &p.SessionID}
	}
	for i, original := range fields(&sent) {
		if !original.IsNull() {
			*fields(p)[i] = *original
		}
	}
}

// run takes the text that it adds to the message out of room.
func (s statement) run(e *evaluation, room *int) error {
	e.Work += 3 * nodeWork
	if s.value == nil {
		if s.target.system != nil {
			return failuref("The system property '%s' cannot be removed.", s.target.name)
		}
		e.names.remove(e.Subject, s.target.folded)
		return nil
	}
	value, err := s.value.compute(e)
	if err != nil {
		return err
	}
	switch value.Kind {
	case unknownKind:
		value = message.Value{}
	case stateKind:
		value = message.StringValue(value.Text)
	default:
	}
	*room -= len(value.Text) - len(s.target.read(e).Text)
	if *room < 0 {
		return errTextTooLong
	}
	if s.target.system != nil {
		if value.IsNull() {
			return nil
		}
		return s.target.system.write(e, value)
	}
	position := e.names.find(e.Subject, s.target.folded)
	if position >= 0 && !e.Properties.User[position].Value.IsNull() && !value.IsNull() {
		if value, err = e.convert(value, e.Properties.User[position].Value.Kind); err != nil {
			return err
		}
	}
	e.names.set(e.Subject, s.target, value)
	return nil
}

func (e *evaluation) convert(v message.Value, kind message.Kind) (message.Value, error) {
	if err := e.charge(convertWork(v, kind)); err != nil {
		return unknown, err
	}
	return convert(v, kind)
}
