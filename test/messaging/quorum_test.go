package messaging

import (
	"context"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

// The SDK repeats a refused settlement by itself, and its library then reports success for a
// delivery that has had any answer. So a refusal alone would pass for an acknowledgement.
func TestNoSuccessWithoutQuorum(t *testing.T) {
	b := start(t, harness.Options{Flags: []string{"--pending-timeout", "3s"}})
	survivor := b.on(b.nodes[0])
	q := b.queue(queueSettings{LockDuration: longLock})
	sender, receiver := survivor.sender(q), survivor.receiver(q)
	b.must(sender.SendMessage(b.ctx, text("a"), nil))
	held := b.one(receiver, "a")
	b.nodes[1].Kill()
	b.nodes[2].Kill()

	// Long enough for the refusal and the SDK's first retry.
	patience, cancel := context.WithTimeout(b.ctx, 9*time.Second)
	defer cancel()
	completed := make(chan error, 1)
	go func() { completed <- receiver.CompleteMessage(patience, held, nil) }()
	b.failsAs(sender.SendMessage(b.ctx, text("b"), nil), sb.CodeTimeout)
	if <-completed == nil {
		b.Fatal("a message was completed with no quorum")
	}
}
