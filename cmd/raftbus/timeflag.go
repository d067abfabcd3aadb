package main

import (
	"errors"
	"time"

	"raftbus/broker/duration"
	"raftbus/fsm/message"
)

// timeFlag is a moment, or a span that counts back from now.
type timeFlag struct{ into *time.Time }

func (timeFlag) String() string { return "" }
func (timeFlag) Type() string   { return "TIME" }

func (f timeFlag) Set(text string) error {
	// A time without a zone is refused, since a guess that is hours off would select other messages.
	if moment, err := time.Parse(time.RFC3339, text); err == nil && !moment.IsZero() {
		*f.into = moment
		return nil
	}
	span, err := duration.Parse(text)
	if err != nil || span >= 36_500*message.Day {
		return errors.New("write a time with its zone, such as 2026-03-14T15:09:00Z, or how long ago, such as 2h")
	}
	*f.into = time.Now().Add(-span.Std())
	return nil
}
