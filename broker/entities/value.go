package entities

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
)

// ParseValue reads a rule's parameter or correlation value, given the name of its XML Schema type.
func ParseValue(schemaType, text string) (message.Value, error) {
	switch trimmed := strings.TrimSpace(text); strings.ToLower(schemaType) {
	case "string":
		return message.StringValue(text), nil
	case "int", "long":
		number, err := strconv.ParseInt(trimmed, 10, 64)
		// The Go SDK calls every integer an int.
		if strings.EqualFold(schemaType, "int") && number == int64(int32(number)) {
			return message.IntValue(message.Int32, number), invalid(err, schemaType, text)
		}
		return message.IntValue(message.Int64, number), invalid(err, schemaType, text)
	case "double":
		number, err := strconv.ParseFloat(trimmed, 64)
		return message.FloatValue(number), invalid(err, schemaType, text)
	case "boolean":
		truth, err := parseBool(trimmed)
		return message.BoolValue(truth), err
	case "datetime":
		moment, err := time.Parse(time.RFC3339, trimmed)
		if err != nil {
			moment, err = time.Parse("2006-01-02T15:04:05", trimmed)
		}
		return message.IntValue(message.Timestamp, moment.UnixMilli()), invalid(err, schemaType, text)
	case "duration":
		size, negative := strings.CutPrefix(trimmed, "-")
		span, err := duration.Parse(size)
		if negative {
			span = -span
		}
		return message.IntValue(message.TimeSpan, int64(span)*message.TicksPerMillisecond), err
	default:
		return message.Value{}, fmt.Errorf("the type %.100q is not one of string, int, long, double, boolean, dateTime, duration", schemaType)
	}
}

func invalid(err error, schemaType, text string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.100q is not a valid %s", text, schemaType)
}

// FormatValue gives the nearest of ParseValue's types for a value that is not null, and its text.
func FormatValue(v message.Value) (schemaType, text string) {
	switch v.Kind {
	case message.Bool:
		return "boolean", v.String()
	case message.Int8, message.Int16, message.Int32, message.Uint8, message.Uint16:
		return "int", v.String()
	case message.Int64, message.Uint32, message.Uint64:
		return "long", v.String()
	case message.Float32, message.Float64:
		if number, _ := v.Float(); math.IsInf(number, 0) {
			return "double", strings.TrimPrefix(strings.ToUpper(v.String()), "+")
		}
		return "double", v.String()
	case message.Timestamp, message.DateTimeOffset:
		return "dateTime", v.String()
	case message.TimeSpan:
		return "duration", duration.ISO(message.Duration(v.Int() / message.TicksPerMillisecond))
	default:
		return "string", v.String()
	}
}
