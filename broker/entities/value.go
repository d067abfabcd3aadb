package entities

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
)

// valueTypes are named as in XML Schema and .NET. Service Bus's administration API has the first seven.
const valueTypes = "string, int, long, double, boolean, dateTime, duration, unsignedLong, decimal, char, guid, anyURI, base64Binary, dateTimeOffset"

// ParseValue reads a rule's parameter or correlation value, given the name of its type.
func ParseValue(schemaType, text string) (message.Value, error) {
	checked := func(v message.Value, valid bool) (message.Value, error) {
		if !valid {
			return v, fmt.Errorf("%.100q is not a valid %s", text, schemaType)
		}
		return v, nil
	}
	switch trimmed := strings.TrimSpace(text); strings.ToLower(schemaType) {
	case "string":
		return message.StringValue(text), nil
	case "int", "long":
		number, err := strconv.ParseInt(trimmed, 10, 64)
		// The Go SDK calls every integer an int.
		if strings.EqualFold(schemaType, "int") && number == int64(int32(number)) {
			return checked(message.IntValue(message.Int32, number), err == nil)
		}
		return checked(message.IntValue(message.Int64, number), err == nil)
	case "double":
		number, err := strconv.ParseFloat(trimmed, 64)
		return checked(message.FloatValue(number), err == nil)
	case "boolean":
		truth, err := parseBool(trimmed)
		return message.BoolValue(truth), err
	case "datetime":
		moment, err := parseDate(trimmed)
		return checked(message.IntValue(message.Timestamp, moment.UnixMilli()), err == nil)
	case "datetimeoffset":
		moment, err := parseDate(trimmed)
		return checked(message.DateTimeOffsetValue(moment), err == nil)
	case "duration":
		return parseTimeSpan(trimmed)
	case "unsignedlong":
		number, err := strconv.ParseUint(trimmed, 10, 64)
		return checked(message.Value{Kind: message.Uint64, Bits: number}, err == nil)
	case "decimal":
		return checked(message.ParseDecimal(trimmed))
	case "char":
		character, _ := utf8.DecodeRuneInString(text)
		return checked(message.IntValue(message.Char, int64(character)), utf8.RuneCountInString(text) == 1)
	case "guid":
		return checked(message.ParseUUID(trimmed))
	case "anyuri":
		return message.Value{Kind: message.URI, Text: text}, nil
	case "base64binary":
		raw, err := base64.StdEncoding.DecodeString(trimmed)
		return checked(message.Value{Kind: message.Binary, Text: string(raw)}, err == nil)
	default:
		return message.Value{}, fmt.Errorf("the type %.100q is not one of %s", schemaType, valueTypes)
	}
}

// parseDate takes a date without a zone to be in UTC.
func parseDate(text string) (time.Time, error) {
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return moment, nil
	}
	return time.Parse("2006-01-02T15:04:05", text)
}

// parseTimeSpan stops at the limits of .NET's type.
func parseTimeSpan(text string) (message.Value, error) {
	size, negative := strings.CutPrefix(text, "-")
	ticks, err := duration.ParseTicks(size)
	if negative {
		return message.Value{Kind: message.TimeSpan, Bits: -min(ticks, -math.MinInt64)}, err
	}
	return message.Value{Kind: message.TimeSpan, Bits: min(ticks, math.MaxInt64)}, err
}

// FormatValue gives, for a value that is not null, a type and a text from which ParseValue makes one that rules treat alike.
func FormatValue(v message.Value) (schemaType, text string) {
	switch v.Kind {
	case message.Bool:
		return "boolean", v.String()
	case message.Int8, message.Int16, message.Int32, message.Uint8, message.Uint16:
		return "int", v.String()
	case message.Int64, message.Uint32:
		return "long", v.String()
	case message.Uint64:
		return "unsignedLong", v.String()
	case message.Float32, message.Float64:
		number, _ := v.Float()
		if text = message.FloatValue(number).String(); math.IsInf(number, 0) {
			text = strings.TrimPrefix(strings.ToUpper(text), "+")
		}
		return "double", text
	case message.Decimal:
		return "decimal", v.DecimalText()
	case message.Char:
		return "char", v.String()
	case message.UUID:
		return "guid", v.String()
	case message.Timestamp:
		return "dateTime", v.String()
	case message.DateTimeOffset:
		return "dateTimeOffset", v.Moment().Format(time.RFC3339Nano)
	case message.TimeSpan:
		return "duration", duration.TicksISO(v.Int())
	case message.URI:
		return "anyURI", v.Text
	case message.Binary, message.Opaque:
		return "base64Binary", base64.StdEncoding.EncodeToString([]byte(v.Text))
	default:
		return "string", v.String()
	}
}

// CutToUTF16 keeps as many characters as fit so many units of UTF-16, by which .NET measures a string.
func CutToUTF16(text string, units int) string {
	for at, character := range text {
		if units -= utf16.RuneLen(character); units < 0 {
			return text[:at]
		}
	}
	return text
}

// ListedNames are the names of one list of a rule's values. .NET throws on two that differ only in case.
type ListedNames map[string]bool

// Add reports whether the name is new.
func (n ListedNames) Add(name string) bool {
	name = strings.ToUpper(name)
	isNew := !n[name]
	n[name] = true
	return isNew
}
