package jsonl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
)

// Value is a typed value. A string, a boolean, null, an int64 and a float64 are plain JSON.
// Any other, and one that a JSON reader might change, is {"type": "uuid", "value": "..."}.
type Value message.Value

// typeNames is indexed by message.Kind.
var typeNames = []string{
	"null", "boolean", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64",
	"char", "timestamp", "timespan", "datetimeoffset", "string", "symbol", "uri", "binary", "uuid", "decimal", "amqp",
}

type typedValue struct {
	Type  string `json:"type"`
	Value text   `json:"value,omitempty"`
	// Base64 stands in for Value where the content is not text.
	Base64 []byte `json:"base64,omitempty"`
}

// text is a JSON string, or the source of any other JSON value.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || string(data) == "null" {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

// marshal is json.Marshal that leaves markup readable.
func marshal(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(buffer.Bytes()), err
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	const exactInFloat = 1 << 53
	value := message.Value(v)
	typed := typedValue{Type: typeNames[v.Kind], Value: text(value.String())}
	switch v.Kind {
	case message.Null:
		return []byte("null"), nil
	case message.Bool:
		return []byte(typed.Value), nil
	case message.Int64:
		if -exactInFloat < value.Int() && value.Int() < exactInFloat {
			return []byte(typed.Value), nil
		}
	case message.Float64:
		if number, _ := value.Float(); number != math.Trunc(number) && !math.IsNaN(number) {
			return []byte(typed.Value), nil
		}
	case message.TimeSpan, message.Char:
		typed.Value = text(strconv.FormatInt(value.Int(), 10))
	case message.Timestamp, message.DateTimeOffset:
		typed.Value = text(formatMoment(value))
	case message.String, message.Symbol, message.URI:
		if !utf8.ValidString(v.Text) {
			typed.Value, typed.Base64 = "", []byte(v.Text)
		} else if v.Kind == message.String {
			return marshal(v.Text)
		}
	case message.Decimal:
		// One number has several encodings, and the bytes say which the sender used.
		typed.Value, typed.Base64 = text(value.DecimalText()), []byte(v.Text)
	case message.Binary, message.Opaque:
		typed.Value, typed.Base64 = "", []byte(v.Text)
	default:
	}
	return marshal(typed)
}

// formatMoment falls back to the stored number for a moment that RFC 3339 cannot hold.
func formatMoment(v message.Value) string {
	if !v.InCalendar() {
		return strconv.FormatInt(v.Int(), 10)
	}
	return v.Moment().Format(time.RFC3339Nano)
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	typed := typedValue{Type: "int64", Value: text(data)}
	switch data[0] {
	case 'n':
		*v = Value{}
		return nil
	case '"':
		*v = Value{Kind: message.String}
		return json.Unmarshal(data, &v.Text)
	case '[':
		return errors.New("a property cannot be an array")
	case '{':
		typed = typedValue{}
		if err := Unmarshal(data, &typed); err != nil {
			return fmt.Errorf(`a typed value is written {"type": "int32", "value": "7"}: %w`, err)
		}
	case 't', 'f':
		typed.Type = "boolean"
	default:
		if bytes.ContainsAny(data, ".eE") {
			typed.Type = "float64"
		}
	}
	content := string(typed.Value)
	if typed.Base64 != nil {
		if content = string(typed.Base64); isBinary(typed.Type) {
			content = base64.StdEncoding.EncodeToString(typed.Base64)
		}
	}
	*v, err = ParseValue(typed.Type, content)
	if err == nil && v.Kind == message.Decimal && typed.Base64 != nil && typed.Value != "" && string(typed.Value) != message.Value(*v).DecimalText() {
		return fmt.Errorf("the decimal %.100s is not the one in its base64: give only one of the two", typed.Value)
	}
	return err
}

func isBinary(typeName string) bool {
	return slices.Contains([]string{"binary", "decimal", "amqp"}, strings.ToLower(typeName))
}

// ParseValue reads the text of a value of the named type. Bytes are written in base64, a char as
// its code point, a timespan in ticks of 100 ns, and a decimal as a number or as its bytes.
func ParseValue(typeName, content string) (Value, error) {
	at := slices.Index(typeNames, strings.ToLower(typeName))
	if at < 0 {
		return Value{}, fmt.Errorf("the type %.40q is not one of %s", typeName, strings.Join(typeNames, ", "))
	}
	v := Value{Kind: message.Kind(at)}
	if !v.parse(content) {
		if v.Kind == message.Timestamp || v.Kind == message.DateTimeOffset {
			_, err := parseTime(content)
			return Value{}, err
		}
		return Value{}, fmt.Errorf("%.100q is not a valid %s", content, typeNames[at])
	}
	return v, nil
}

func (v *Value) parse(content string) bool {
	var (
		number int64
		raw    []byte
		err    error
	)
	switch v.Kind {
	case message.Null:
		return content == ""
	case message.Bool:
		*v = Value(message.BoolValue(content == "true"))
		return content == "true" || content == "false"
	case message.Int8, message.Int16, message.Int32, message.Int64:
		number, err = strconv.ParseInt(content, 10, 8<<(v.Kind-message.Int8))
	case message.Uint8, message.Uint16, message.Uint32, message.Uint64:
		v.Bits, err = strconv.ParseUint(content, 10, 8<<(v.Kind-message.Uint8))
		return err == nil
	case message.Float32:
		fraction, err := strconv.ParseFloat(content, 32)
		v.Bits = uint64(math.Float32bits(float32(fraction)))
		return err == nil
	case message.Float64:
		fraction, err := strconv.ParseFloat(content, 64)
		v.Bits = math.Float64bits(fraction)
		return err == nil
	case message.Char:
		v.Bits, err = strconv.ParseUint(content, 10, 32)
		return err == nil
	case message.TimeSpan:
		number, err = strconv.ParseInt(content, 10, 64)
	case message.Timestamp, message.DateTimeOffset:
		number, err = parseMoment(v.Kind, content)
	case message.String, message.Symbol, message.URI:
		raw = []byte(content)
	case message.UUID:
		id, valid := message.ParseUUID(content)
		*v = Value(id)
		return valid
	case message.Decimal:
		if decimal, isNumber := message.ParseDecimal(content); isNumber {
			*v = Value(decimal)
			return true
		}
		fallthrough
	default:
		raw, err = base64.StdEncoding.DecodeString(content)
	}
	v.Bits, v.Text = uint64(number), string(raw)
	size := len(raw)
	return err == nil && (v.Kind != message.Decimal || size == 4 || size == 8 || size == 16)
}

func parseMoment(kind message.Kind, content string) (int64, error) {
	moment, err := parseTime(content)
	switch {
	case err != nil:
		return strconv.ParseInt(content, 10, 64)
	case kind == message.Timestamp:
		return moment.UnixMilli(), nil
	default:
		return message.DateTimeOffsetValue(moment).Int(), nil
	}
}

// Properties is a JSON object of Values that keeps its order.
type Properties []message.Property

// MarshalJSON implements json.Marshaler.
func (p Properties) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(p))
	for i, property := range p {
		name, nameErr := marshal(property.Name)
		value, valueErr := marshal(Value(property.Value))
		if err := errors.Join(nameErr, valueErr); err != nil {
			return nil, err
		}
		members[i] = slices.Concat(name, []byte(":"), value)
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Properties) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	*p = nil
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('{') {
		return errors.New("properties must be an object")
	}
	for decoder.More() {
		if len(*p) == model.MaxPropertiesBytes {
			return errors.New("there are more properties than any message can have")
		}
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		var value Value
		if err := decoder.Decode(&value); err != nil {
			return fmt.Errorf("property %.100q: %w", name, err)
		}
		*p = append(*p, message.Property{Name: fmt.Sprint(name), Value: message.Value(value)})
	}
	return nil
}
