package messaging

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

func text(body string) *sb.Message { return &sb.Message{Body: []byte(body)} }

func inSession(id, body string) *sb.Message { return &sb.Message{Body: []byte(body), SessionID: &id} }

func withID(id, body string) *sb.Message { return &sb.Message{Body: []byte(body), MessageID: &id} }

func with(body string, properties map[string]any) *sb.Message {
	return &sb.Message{Body: []byte(body), ApplicationProperties: properties}
}

// byToken is all that another process needs to settle a message.
func byToken(m *sb.ReceivedMessage) *sb.ReceivedMessage {
	return &sb.ReceivedMessage{LockToken: m.LockToken}
}

func bodies(messages []*sb.ReceivedMessage) []string {
	var texts []string
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}

func (b *bus) sender(path string) *sb.Sender {
	b.Helper()
	sender, err := b.client().NewSender(path, nil)
	b.must(err)
	return sender
}

func (b *bus) trySend(path string, m *sb.Message) error {
	return b.sender(path).SendMessage(b.ctx, m, nil)
}

func (b *bus) send(path string, messages ...*sb.Message) {
	b.Helper()
	sender := b.sender(path)
	for _, m := range messages {
		b.must(sender.SendMessage(b.ctx, m, nil))
	}
}

func (b *bus) sendBatch(path string, messages ...*sb.Message) error {
	b.Helper()
	sender := b.sender(path)
	batch, err := sender.NewMessageBatch(b.ctx, nil)
	b.must(err)
	for _, m := range messages {
		b.must(batch.AddMessage(m, nil))
	}
	return sender.SendMessageBatch(b.ctx, batch, nil)
}

func (b *bus) schedule(path string, at time.Time, messages ...*sb.Message) []int64 {
	b.Helper()
	numbers, err := b.sender(path).ScheduleMessages(b.ctx, messages, at, nil)
	b.must(err)
	return numbers
}

// receiver takes any path: the SDK's calls for subscriptions and sub-queues only join its parts.
func (b *bus) receiver(path string) *sb.Receiver { return b.receiverIn(sb.ReceiveModePeekLock, path) }

func (b *bus) receiverIn(mode sb.ReceiveMode, path string) *sb.Receiver {
	b.Helper()
	receiver, err := b.client().NewReceiverForQueue(path, &sb.ReceiverOptions{ReceiveMode: mode})
	b.must(err)
	return receiver
}

func (b *bus) tryReceive(path string) error {
	_, err := b.receiver(path).ReceiveMessages(b.ctx, 1, nil)
	return err
}

func (b *bus) session(path, id string) *sb.SessionReceiver {
	b.Helper()
	session, err := b.client().AcceptSessionForQueue(b.ctx, path, id, nil)
	b.must(err)
	return session
}

func (b *bus) nextSession(path string) *sb.SessionReceiver {
	b.Helper()
	session, err := b.client().AcceptNextSessionForQueue(b.ctx, path, nil)
	b.must(err)
	return session
}

// source is a Receiver or a SessionReceiver.
type source interface {
	ReceiveMessages(context.Context, int, *sb.ReceiveMessagesOptions) ([]*sb.ReceivedMessage, error)
	ReceiveDeferredMessages(context.Context, []int64, *sb.ReceiveDeferredMessagesOptions) ([]*sb.ReceivedMessage, error)
	PeekMessages(context.Context, int, *sb.PeekMessagesOptions) ([]*sb.ReceivedMessage, error)
}

// take waits for exactly count messages, and leaves no credit behind.
func (b *bus) take(from source, count int) (taken []*sb.ReceivedMessage) {
	b.Helper()
	for len(taken) < count {
		more, err := from.ReceiveMessages(b.ctx, count-len(taken), nil)
		b.must(err)
		taken = append(taken, more...)
	}
	return taken
}

// expect takes messages with these bodies, in this order.
func (b *bus) expect(from source, want ...string) []*sb.ReceivedMessage {
	b.Helper()
	taken := b.take(from, len(want))
	equal(b, "received", bodies(taken), want)
	return taken
}

func (b *bus) one(from source, want string) *sb.ReceivedMessage {
	b.Helper()
	return b.expect(from, want)[0]
}

func (b *bus) deferred(from source, m *sb.ReceivedMessage) *sb.ReceivedMessage {
	b.Helper()
	fetched, err := from.ReceiveDeferredMessages(b.ctx, []int64{*m.SequenceNumber}, nil)
	b.must(err)
	equal(b, "fetched", bodies(fetched), []string{string(m.Body)})
	return fetched[0]
}

func (b *bus) peek(from source) []*sb.ReceivedMessage {
	b.Helper()
	messages, err := from.PeekMessages(b.ctx, 250, &sb.PeekMessagesOptions{FromSequenceNumber: new(int64(1))})
	b.must(err)
	return messages
}

// holds checks all that a path holds now, as seen from another node than the last client's.
func (b *bus) holds(path string, want ...string) []*sb.ReceivedMessage {
	b.Helper()
	messages := b.peek(b.receiver(path))
	equal(b, path, bodies(messages), want)
	return messages
}

func (b *bus) willHold(path string, want ...string) (messages []*sb.ReceivedMessage) {
	b.Helper()
	receiver := b.receiver(path)
	harness.Eventually(b.T, fmt.Sprintf("%s to hold %q", path, want), func() error {
		if messages = b.peek(receiver); !slices.Equal(bodies(messages), want) {
			return fmt.Errorf("it holds %q", bodies(messages))
		}
		return nil
	})
	return messages
}

func (b *bus) must(err error) {
	b.Helper()
	harness.Must(b.T, err)
}

func equal[T any](b *bus, what string, got, want T) {
	b.Helper()
	if !reflect.DeepEqual(got, want) {
		b.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// is compares one of the SDK's optional fields.
func is[T any](b *bus, what string, got *T, want T) {
	b.Helper()
	if got == nil {
		b.Fatalf("%s is missing, want %v", what, want)
	}
	equal(b, what, *got, want)
}

func (b *bus) notBefore(what string, got, earliest time.Time) {
	b.Helper()
	// The broker's times are whole milliseconds.
	if got.Before(earliest.Truncate(time.Millisecond)) {
		b.Fatalf("%s at %v, which is %v early", what, got, earliest.Sub(got))
	}
}

func (b *bus) refused(err error, parts ...string) {
	b.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			b.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func hasCode(err error, code sb.Code) bool {
	known, ok := errors.AsType[*sb.Error](err)
	return ok && known.Code == code
}

func (b *bus) failsAs(err error, code sb.Code) {
	b.Helper()
	if !hasCode(err, code) {
		b.Fatalf("got error %v, want the SDK's code %q", err, code)
	}
}
