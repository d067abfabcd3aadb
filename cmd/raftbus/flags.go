package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
	"raftbus/transport/jsonl"
)

// list is a flag that may be repeated, and whose values may be separated by commas.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }
func (l *list) Type() string   { return "list" }

func (l *list) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			*l = append(*l, item)
		}
	}
	return nil
}

// textFlag sets a system property.
type textFlag message.Value

func (t *textFlag) String() string { return t.Text }
func (t *textFlag) Type() string   { return "TEXT" }

func (t *textFlag) Set(text string) error {
	if *t = textFlag(message.StringValue(text)); !utf8.ValidString(text) {
		return errors.New("it is not UTF-8")
	}
	return nil
}

// span is a flag that reads 30s or PT30S.
type span message.Duration

func (s *span) String() string     { return duration.Short(message.Duration(*s)) }
func (s *span) Type() string       { return "duration" }
func (s *span) std() time.Duration { return message.Duration(*s).Std() }

func (s *span) Set(text string) error {
	parsed, err := duration.Parse(text)
	*s = span(parsed)
	return err
}

// propertyList is a repeatable flag that reads NAME=TEXT or NAME:TYPE=VALUE.
type propertyList jsonl.Properties

func (p *propertyList) String() string { return showProperties(jsonl.Properties(*p)) }
func (p *propertyList) Type() string   { return "NAME[:TYPE]=VALUE" }

func (p *propertyList) Set(text string) error {
	name, content, found := strings.Cut(text, "=")
	if !found || name == "" || !utf8.ValidString(text) {
		return errors.New("write NAME=TEXT, or with a type such as total:int64=250, in UTF-8")
	}
	typeName := "string"
	if colon := strings.LastIndexByte(name, ':'); colon > 0 {
		name, typeName = name[:colon], name[colon+1:]
	}
	value, err := jsonl.ParseValue(typeName, content)
	if err != nil {
		return fmt.Errorf("%w (a name that has a colon needs its type too, as in a:b:string=c)", err)
	}
	*p = append(*p, message.Property{Name: name, Value: message.Value(value)})
	return nil
}

func showProperties(properties jsonl.Properties) string {
	pairs := make([]string, len(properties))
	for i, property := range properties {
		pairs[i] = property.Name + "=" + property.Value.Readable()
	}
	return strings.Join(pairs, " ")
}
