package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"raftbus/fsm/message"
	"raftbus/fsm/model"
	"raftbus/transport/jsonl"
)

// messagePrinter prints messages as they come: for people, as a JSON array or as JSON Lines.
type messagePrinter struct {
	most, printed int
	all, lines    bool
	// withEntity has each heading for people say where the message is.
	withEntity bool
}

func addMessageFlags(command *cobra.Command, most int) *messagePrinter {
	var p messagePrinter
	flags := command.Flags()
	flags.IntVarP(&p.most, "count", "n", most, "at most this many messages")
	flags.BoolVar(&p.all, "all", false, "every message")
	flags.BoolVar(&p.lines, "jsonl", false, "print JSON Lines, which send reads")
	command.MarkFlagsMutuallyExclusive("count", "all")
	command.MarkFlagsMutuallyExclusive("json", "jsonl")
	command.PreRunE = func(*cobra.Command, []string) error {
		if p.all {
			p.most = math.MaxInt
		}
		if p.most < 1 {
			return wrongCallf("--count must be at least 1")
		}
		return nil
	}
	return &p
}

func (p *messagePrinter) wanted() int { return min(p.most-p.printed, model.MaxPeekMessages) }

// bodyBytes is how much of each body to ask for.
func (p *messagePrinter) bodyBytes(v *invocation) int {
	const shownBytes = 4 << 10
	if v.json || p.lines {
		return math.MaxInt32
	}
	return shownBytes
}

func (p *messagePrinter) print(v *invocation, m *jsonl.Message) (err error) {
	var text strings.Builder
	switch {
	case p.lines:
		err = writeJSON(&text, m, "")
	case v.json && p.printed == 0:
		text.WriteString("[")
		err = writeJSON(&text, m, "")
	case v.json:
		text.WriteString(",")
		err = writeJSON(&text, m, "")
	default:
		if p.withEntity {
			text.WriteString(printable(m.Entity) + "  ")
		}
		describeMessage(&text, m)
	}
	if err == nil {
		_, err = os.Stdout.WriteString(text.String())
	}
	if err == nil {
		p.printed++
	}
	return err
}

// finish closes the output also after a failure, since what was printed may be gone from the entity.
func (p *messagePrinter) finish(v *invocation, failure error) error {
	var err error
	switch {
	case v.json && p.printed > 0:
		_, err = fmt.Println("]")
	case v.json && failure == nil:
		_, err = fmt.Println("[]")
	case p.printed == 0 && failure == nil:
		fmt.Fprintln(os.Stderr, "No messages.")
	}
	return cmp.Or(failure, err)
}

// describeMessage indents the body, so that it cannot pass for another message's heading.
func describeMessage(text *strings.Builder, m *jsonl.Message) {
	fmt.Fprintf(text, "#%d  %s  enqueued %s  deliveries %d  %s\n", m.SequenceNumber, m.State, showTime(m.EnqueuedTime), m.DeliveryCount, counted(m.BodySize, "byte"))
	line := func(name, value string) { fmt.Fprintf(text, "  %s: %s\n", printable(name), printable(value)) }
	for _, field := range []struct {
		name  string
		value jsonl.Value
	}{
		{"MessageId", m.MessageID}, {"SessionId", m.SessionID}, {"CorrelationId", m.CorrelationID}, {"Subject", m.Subject},
		{"ContentType", m.ContentType}, {"To", m.To}, {"ReplyTo", m.ReplyTo}, {"DeadLetterSource", m.DeadLetterSource},
	} {
		if value := message.Value(field.value); !value.IsNull() {
			line(field.name, value.String())
		}
	}
	if m.Outcome != "" {
		line("Outcome", strings.TrimSuffix(fmt.Sprintf("%s at %s by %s", m.Outcome, showTime(m.ArchivedTime), m.SettledBy), " by "))
	}
	if !m.ScheduledEnqueueTime.IsZero() {
		line("Scheduled", showTime(m.ScheduledEnqueueTime))
	}
	if !m.LockedUntil.IsZero() {
		line("Locked until", showTime(m.LockedUntil))
	}
	if !m.ExpiresAt.IsZero() {
		line("Expires", showTime(m.ExpiresAt))
	}
	for _, property := range m.Properties {
		line("user."+property.Name, property.Value.Readable())
	}
	body := string(m.Body)
	if raw := len(m.BodyBase64) + len(m.BodyAMQP); raw > 0 {
		body = fmt.Sprintf("%q", string(m.BodyBase64)+string(m.BodyAMQP))
	}
	for part := range strings.Lines(body) {
		fmt.Fprintf(text, "  | %s\n", printable(strings.TrimSuffix(part, "\n")))
	}
	if m.BodyCut {
		text.WriteString("  (the body is cut short; --json has all of it)\n")
	}
	text.WriteString("\n")
}
