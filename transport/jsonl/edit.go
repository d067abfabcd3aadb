package jsonl

import (
	"bytes"
	"slices"

	"raftbus/fsm/message"
)

// Edit takes m for an edited copy of a message with the original properties. It returns the new properties, and the
// names of the fields that differ. wanted is what Sendable made of m.
//
// JSON cannot say everything, such as which NaN a number is, and tools reorder its members. So whatever
// reads the same in m as in the original is taken from the original, and keeps its bytes and its place.
func (m *Message) Edit(original, wanted *message.Properties) (edited *message.Properties, changes []string) {
	before, edited := Of(&message.Message{Properties: *original}), wanted.Clone()
	old := before.fields(original)
	for i, f := range m.fields(edited) {
		if readsTheSame(*f.stored, *old[i].stored) {
			*f.stored = *old[i].stored
		} else {
			changes = append(changes, f.name)
		}
	}
	if m.TimeToLive == before.TimeToLive || wanted.TimeToLive == original.TimeToLive {
		edited.TimeToLive = original.TimeToLive
	} else {
		changes = append(changes, "timeToLive")
	}
	if m.ScheduledEnqueueTime.Equal(before.ScheduledEnqueueTime) {
		edited.ScheduledAt = original.ScheduledAt
	} else {
		changes = append(changes, "scheduledEnqueueTime")
	}
	if bytes.Equal(m.AMQP, original.Passthrough) {
		edited.Passthrough = original.Passthrough
	} else {
		changes = append(changes, "amqp")
	}
	var changed []string
	edited.User, changed = editProperties(original.User, wanted.User)
	return edited, append(changes, changed...)
}

// editProperties keeps the order of those that stay, and puts new ones last.
func editProperties(original, wanted []message.Property) (edited []message.Property, changes []string) {
	// JSON has U+FFFD for each byte of a name that is not UTF-8, as this conversion does.
	nameOf := func(p message.Property) string { return string([]rune(p.Name)) }
	unused, used := map[string][]int{}, make([]bool, len(wanted))
	for i, property := range wanted {
		unused[nameOf(property)] = append(unused[nameOf(property)], i)
	}
	for _, property := range original {
		name := nameOf(property)
		if len(unused[name]) == 0 {
			changes = append(changes, "properties."+name)
			continue
		}
		at := unused[name][0]
		unused[name], used[at] = unused[name][1:], true
		if !readsTheSame(property.Value, wanted[at].Value) {
			property.Value, changes = wanted[at].Value, append(changes, "properties."+name)
		}
		edited = append(edited, property)
	}
	for i, property := range wanted {
		if !used[i] {
			edited, changes = append(edited, property), append(changes, "properties."+property.Name)
		}
	}
	return edited, slices.Clip(changes)
}

func readsTheSame(a, b message.Value) bool {
	if a == b {
		return true
	}
	first, firstErr := Value(a).MarshalJSON()
	second, secondErr := Value(b).MarshalJSON()
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}
