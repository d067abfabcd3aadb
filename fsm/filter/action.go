package filter

import "raftbus/fsm/message"

// statement is SET, or REMOVE when it has no value.
type statement struct {
	target property
	value  expression
}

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
	s.Properties.Set(RuleNameProperty, message.StringValue(c.Rule.Name))
	e, room := &evaluation{Subject: s}, maxText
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
	if s.value == nil {
		if s.target.system != nil {
			return failuref("The system property '%s' cannot be removed.", s.target.name)
		}
		e.Properties.Remove(s.target.name)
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
	if *room -= len(value.Text) - len(s.target.read(e).Text); *room < 0 {
		return errTextTooLong
	}
	if s.target.system != nil {
		if value.IsNull() {
			return nil
		}
		return s.target.system.write(e.Properties, value)
	}
	if old, _ := e.Properties.Get(s.target.name); !old.IsNull() && !value.IsNull() {
		if value, err = convert(value, old.Kind); err != nil {
			return err
		}
	}
	e.Properties.Set(s.target.name, value)
	return nil
}
