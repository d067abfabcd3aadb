package atom

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"raftbus/broker/entities"
	"raftbus/fsm/filter"
	"raftbus/fsm/message"
)

// reportedValue is a rule's parameter or correlation value as it is reported. A null has no schemaType.
type reportedValue struct {
	name, schemaType, text string
	// hidden marks one that is left out, because the SDK would throw on its name.
	hidden bool
}

// expression is an SQL expression as it is reported.
func (s sdk) expression(stored string) string {
	if s == dotNetSDK {
		return entities.CutToUTF16(s.text(stored), filter.MaxExpressionLength)
	}
	return s.text(stored)
}

// values has an item for each stored value.
func (s sdk) values(stored []message.Property) []reportedValue {
	values, names := make([]reportedValue, len(stored)), entities.ListedNames{}
	for i, property := range stored {
		v := &values[i]
		v.name = s.text(property.Name)
		v.hidden = s != ownCommand && (!names.Add(v.name) || strings.TrimSpace(v.name) == "")
		v.schemaType, v.text = s.value(property.Value)
	}
	return values
}

// value gives the nearest type that the SDK reads. Where there is none, a string at least shows the value.
func (s sdk) value(v message.Value) (schemaType, text string) {
	schemaType, text = entities.FormatValue(v)
	if s == ownCommand {
		if v.IsNull() {
			return "", ""
		}
		return schemaType, text
	}
	if v.IsNull() {
		// No SDK reads a value without a type, and Python and JavaScript cannot send an empty string back.
		return "string", "null"
	}
	readsEveryType := s != goSDK && s != jsSDK
	switch schemaType {
	case "boolean", "int":
		return schemaType, text
	case "double":
		if s == jsSDK {
			text = strings.Replace(text, "INF", "Infinity", 1)
		}
		return schemaType, text
	case "long", "unsignedLong":
		if v.Kind == message.Uint64 && v.Bits > math.MaxInt64 {
			break
		}
		if readsEveryType {
			return "long", text
		}
		// These two read an int of any size.
		return "int", text
	case "dateTime", "dateTimeOffset":
		if !v.InCalendar() {
			break
		}
		if _, err := time.Parse(time.RFC3339, v.Text); err != nil && v.Text != "" && !readsEveryType {
			// Go refuses a date without a zone, and JavaScript takes it for local time.
			return "dateTime", v.Text + "Z"
		}
		return "dateTime", cmp.Or(v.Text, text)
	case "duration":
		if readsEveryType {
			return schemaType, text
		}
	}
	return "string", s.text(text)
}

// echoesValue reports whether given is what the SDK sends back after it has read reported. Most lose something on the way.
func (s sdk) echoesValue(given message.Value, reported reportedValue) bool {
	if given.Kind == message.String {
		// Java has only strings.
		return (reported.schemaType == "string" || s == javaSDK) && s.echoesText(given.Text, reported.text)
	}
	read, err := entities.ParseValue(reported.schemaType, reported.text)
	number, isNumber := read.Float()
	switch {
	case err != nil:
		return false
	case s == jsSDK && isNumber:
		read = message.FloatValue(number)
	case s == goSDK && read.Kind == message.Float64:
		number, _ = strconv.ParseFloat(fmt.Sprintf("%f", number), 64)
		read = message.FloatValue(number)
	case s == pythonSDK && read.Kind == message.Int64 && given.Kind == message.Int32:
		read.Kind = given.Kind
	case read.Kind != given.Kind:
		return false
	case read.Kind == message.Timestamp:
		// Python writes whole seconds.
		return given.Bits == read.Bits && (given.Text == "" || given.Text == reported.text || s == goSDK) ||
			s == pythonSDK && given.Moment().Equal(read.Moment().Truncate(time.Second))
	case s == pythonSDK && read.Kind == message.TimeSpan:
		// It has microseconds, and computes with floats.
		size := float64(read.Int())
		return math.Abs(float64(given.Int())-size) < 10+math.Abs(size)/(1<<50)
	}
	return given == read
}

// keepEchoedRule gives back its stored form to each part of a rule that an update only repeats as it was reported.
func (s sdk) keepEchoedRule(given, stored *filter.Rule) {
	if s.echoesText(given.Action, s.expression(stored.Action)) {
		given.Action = stored.Action
	}
	if given.Action != "" {
		given.ActionParameters = s.keepEchoedValues(given.ActionParameters, stored.ActionParameters)
	}
	switch {
	case given.Kind == filter.SQL && stored.Kind <= filter.False && given.Expression == fixedExpressions[stored.Kind]:
		// JavaScript has only SQL for the true and the false filter.
		given.Kind, given.Expression = stored.Kind, ""
	case given.Kind == filter.SQL && stored.Kind == filter.SQL:
		if s.echoesText(given.Expression, s.expression(stored.Expression)) {
			given.Expression = stored.Expression
		}
		given.Parameters = s.keepEchoedValues(given.Parameters, stored.Parameters)
	case given.Kind == filter.Correlation && stored.Kind == filter.Correlation:
		storedFields := maps.Collect(stored.Correlation.Fields())
		for name, field := range given.Correlation.Fields() {
			if before := *storedFields[name]; s.echoesText(field.Text, s.text(before.String())) {
				*field = before
			}
		}
		given.Correlation.Properties = s.keepEchoedValues(given.Correlation.Properties, stored.Correlation.Properties)
	}
}

// keepEchoedValues also keeps the hidden values, if the SDK sent back all others as they were.
func (s sdk) keepEchoedValues(given, stored []message.Property) []message.Property {
	places := make(map[string]int, len(given))
	for i, property := range given {
		places[property.Name] = i
	}
	var hidden []message.Property
	unchanged := true
	for i, reported := range s.values(stored) {
		switch at, found := places[reported.name]; {
		case reported.hidden:
			hidden = append(hidden, stored[i])
		case found && s.echoesValue(given[at].Value, reported):
			given[at] = stored[i]
		default:
			unchanged = false
		}
	}
	if unchanged && len(given)+len(hidden) == len(stored) {
		return stored
	}
	return given
}
