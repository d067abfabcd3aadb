package bench

import (
	"fmt"
	"io"
	"math"
	"time"
)

// Counts are numbers of messages, except for Reconnects.
type Counts struct {
	Sent         int64 `json:"sent"`
	Acknowledged int64 `json:"acknowledged"`
	// Refused messages were answered with an error.
	Refused int64 `json:"refused"`
	// Received counts each message once, and Duplicated its further deliveries.
	Received   int64 `json:"received"`
	Duplicated int64 `json:"duplicated"`
	Corrupted  int64 `json:"corrupted"`
	// Adopted messages were left by earlier runs.
	Adopted    int64 `json:"adopted"`
	Reconnects int64 `json:"reconnects"`
}

// Latency holds percentiles in milliseconds. With a rate they count from when a message was
// due, so that a stall shows in every message that it held up.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// Result is the report of a run.
type Result struct {
	Address   string  `json:"address"`
	Senders   int     `json:"senders"`
	Receivers int     `json:"receivers"`
	Size      int     `json:"size"`
	InFlight  int     `json:"inFlight"`
	Seconds   float64 `json:"seconds"`

	Counts
	// Unconfirmed messages had no answer when their connection broke. They may have arrived or not.
	Unconfirmed int64 `json:"unconfirmed"`
	// Lost messages were acknowledged, and did not arrive although a lock duration was waited out.
	Lost int64 `json:"lost"`
	// Unaccounted messages had not arrived when the run was cut short.
	Unaccounted int64 `json:"unaccounted"`

	// MessagesPerSecond is end to end: first deliveries while the senders ran. With no
	// receivers it counts acknowledgements.
	MessagesPerSecond float64 `json:"messagesPerSecond"`
	SendLatency       Latency `json:"sendLatencyMs"`
	DeliveryLatency   Latency `json:"deliveryLatencyMs"`
	// LongestPause is the longest time without any acknowledgement, or without any delivery,
	// beyond what the rate leaves between two messages.
	LongestPause float64 `json:"longestPauseMs"`

	LastError string   `json:"lastError,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// Phases of a run.
const (
	PhaseSending  = "sending"
	PhaseSettling = "waiting for the rest"
)

// Progress is a run's state at one moment.
type Progress struct {
	Phase   string
	Elapsed time.Duration
	Counts
	// Waiting messages are acknowledged and not yet received.
	Waiting int64
}

func (l *ledger) progress(phase string) Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Progress{Phase: phase, Elapsed: l.now(), Counts: l.counts, Waiting: l.waiting}
}

func (l *ledger) result(config Config) *Result {
	l.mu.Lock()
	defer l.mu.Unlock()
	carried, lost, pause := l.inWindow, l.waiting, max(l.acks.longestGap, l.deliveries.longestGap)
	if config.Receivers == 0 {
		carried, lost, pause = l.ackedInWindow, 0, l.acks.longestGap
	}
	if config.Rate > 0 {
		pause = max(0, pause-time.Second/time.Duration(config.Rate))
	}
	return &Result{
		Address: config.Address, Senders: config.Senders, Receivers: config.Receivers, Size: config.Size,
		InFlight: config.InFlight, Seconds: l.sendingEnded.Round(time.Millisecond).Seconds(),
		Counts:            l.counts,
		Unconfirmed:       l.counts.Sent - l.counts.Acknowledged - l.counts.Refused,
		Lost:              lost,
		MessagesPerSecond: math.Round(float64(carried) / max(l.sendingEnded, time.Millisecond).Seconds()),
		SendLatency:       l.acks.percentiles(),
		DeliveryLatency:   l.deliveries.percentiles(),
		LongestPause:      float64(pause.Microseconds()) / 1000,
		LastError:         l.lastError,
	}
}

func (f flow) percentiles() Latency {
	at := func(percentile float64) float64 { return float64(f.latency.ValueAtQuantile(percentile)) / 1000 }
	return Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}

// Print writes the report for people.
func (r *Result) Print(w io.Writer) {
	line := func(label, format string, values ...any) {
		fmt.Fprintf(w, "%-18s%s\n", label, fmt.Sprintf(format, values...))
	}
	latency := func(label string, l Latency) {
		line(label, "p50 %.2f ms   p90 %.2f ms   p99 %.2f ms   p99.9 %.2f ms   max %.2f ms", l.P50, l.P90, l.P99, l.P999, l.Max)
	}
	line("Load", "%d senders, %d receivers, %d bytes, %d in flight each, %.1f s", r.Senders, r.Receivers, r.Size, r.InFlight, r.Seconds)
	line("Throughput", "%.0f messages/s (%.1f MiB/s)", r.MessagesPerSecond, r.MessagesPerSecond*float64(r.Size)/(1<<20))
	latency("Send to ack", r.SendLatency)
	if r.Receivers > 0 {
		latency("Send to delivery", r.DeliveryLatency)
	}
	line("Longest pause", "%.0f ms", r.LongestPause)
	fmt.Fprintln(w)
	for _, count := range []struct {
		label  string
		value  int64
		always bool
		remark string
	}{
		{"Acknowledged", r.Acknowledged, true, ""},
		{"Received", r.Received, true, ""},
		{"Lost", r.Lost, true, ""},
		{"Duplicated", r.Duplicated, true, ""},
		{"Refused", r.Refused, true, ""},
		{"Unconfirmed", r.Unconfirmed, false, " (no answer before the connection broke; these may have arrived)"},
		{"Unaccounted", r.Unaccounted, false, " (the run ended before they arrived)"},
		{"Corrupted", r.Corrupted, false, ""},
		{"Adopted", r.Adopted, false, " (left by earlier runs)"},
		{"Reconnects", r.Reconnects, false, ""},
	} {
		if count.always || count.value > 0 {
			line(count.label, "%d%s", count.value, count.remark)
		}
	}
	if r.LastError != "" {
		line("Last error", "%q", r.LastError)
	}
	for _, note := range r.Notes {
		line("Note", "%q", note)
	}
}
