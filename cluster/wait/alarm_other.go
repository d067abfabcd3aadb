//go:build !linux

package wait

import "time"

// Alarm is a timer for spans under a millisecond. Outside Linux, Go's own are exact enough.
type Alarm struct {
	// Rung is raised when the span has passed.
	Rung  Signal
	timer *time.Timer
}

// NewAlarm returns an alarm that is not set. The caller must Close it.
func NewAlarm() (*Alarm, error) {
	rung := NewSignal()
	a := &Alarm{Rung: rung, timer: time.AfterFunc(time.Hour, rung.Raise)}
	a.timer.Stop()
	return a, nil
}

// Set replaces the earlier span. A span of zero turns the alarm off.
func (a *Alarm) Set(span time.Duration) {
	a.timer.Stop()
	if span > 0 {
		a.timer.Reset(span)
	}
}

// Close ends the alarm.
func (a *Alarm) Close() { a.timer.Stop() }
