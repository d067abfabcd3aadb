package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"raftbus/fsm/message"
)

const brokerPropertiesHeader = "BrokerProperties"

// Headers that belong to HTTP, proxies or Service Bus are never application properties, in either direction.
var (
	reservedHeaders = strings.Fields(`accept age allow alt-svc authorization brokerproperties cache-control clear-site-data
		connection cookie date dnt etag expect expires forwarded from host keep-alive last-modified link location max-forwards nel origin
		pragma range referer refresh report-to retry-after server set-cookie strict-transport-security te trailer transfer-encoding
		upgrade upgrade-insecure-requests user-agent vary via warning www-authenticate x-content-type-options x-frame-options x-real-ip x-sendfile`)
	reservedPrefixes = strings.Fields(`accept- access-control- content- cross-origin- if- proxy- sec- x-accel- x-forwarded- x-ms-`)
	headerNameSyntax = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
)

func isPropertyHeader(name string) bool {
	name = strings.ToLower(name)
	return headerNameSyntax.MatchString(name) && !slices.Contains(reservedHeaders, name) &&
		!slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func readPropertyHeaders(header http.Header) []message.Property {
	var properties []message.Property
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !isPropertyHeader(name) {
			continue
		}
		text := strings.ToValidUTF8(strings.Join(header[name], ", "), "\uFFFD")
		value, err := readValue([]byte(text))
		if err != nil {
			value = message.StringValue(text)
		}
		properties = append(properties, message.Property{Name: name, Value: value})
	}
	return properties
}

// readValue types a JSON value as Service Bus does: a quoted HTTP date is a date.
func readValue(raw json.RawMessage) (message.Value, error) {
	var decoded any
	if err := json.Unmarshal(raw, &decoded); err != nil {
		return message.Value{}, err
	}
	switch value := decoded.(type) {
	case nil:
		return message.Value{}, nil
	case bool:
		return message.BoolValue(value), nil
	case float64:
		if whole, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
			return message.IntValue(message.Int64, whole), nil
		}
		return message.FloatValue(value), nil
	case string:
		if moment, err := time.Parse(http.TimeFormat, value); err == nil {
			return message.IntValue(message.Timestamp, moment.UnixMilli()), nil
		}
		return message.StringValue(value), nil
	default:
		return message.Value{}, errors.New("it must be a string, a number, true, false or null")
	}
}

// writePropertyHeaders leaves out properties whose names cannot be headers.
func writePropertyHeaders(header http.Header, properties []message.Property) {
	for _, property := range properties {
		if isPropertyHeader(property.Name) {
			// Set would change the case of the name.
			header[property.Name] = []string{formatValue(property.Value)}
		}
	}
}

func formatValue(v message.Value) string {
	number, isNumber := v.Float()
	switch {
	case v.IsNull():
		return "null"
	case v.Kind == message.Bool, isNumber && !math.IsInf(number, 0) && !math.IsNaN(number):
		return v.String()
	case v.Kind == message.Decimal && json.Valid([]byte(v.DecimalText())):
		return v.DecimalText()
	case v.Kind == message.Timestamp:
		return headerJSON(formatDate(message.Time(v.Int())))
	case v.Kind == message.DateTimeOffset:
		return headerJSON(formatDate(message.TimeOfTicks(v.Int())))
	default:
		return headerJSON(v.Readable())
	}
}

func formatDate(moment message.Time) string { return moment.Std().Format(http.TimeFormat) }

// headerJSON is JSON in printable ASCII, since clients disagree on what other bytes in a header mean.
func headerJSON(value any) string {
	encoded, _ := json.Marshal(value) // strings and finite numbers always encode
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < 0x7f {
			text.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
