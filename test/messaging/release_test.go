package messaging

import (
	"fmt"
	"strings"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/test/harness"
)

// Each receive leaves credit over, so the SDK is releasing the next messages when the following receive begins.
func TestASessionIsCompletedInOrderThoughTheSDKReleasesBetweenReceives(t *testing.T) {
	b := start(t, harness.Options{Nodes: 1})
	q := b.queue(withSessions)
	session := b.session(q, "s")
	sender, err := b.client().NewSender(q, nil)
	b.must(err)
	const bursts, burst = 20, 5
	completed, refused := 0, 0
	for sent := 0; sent < bursts*burst; {
		batch, err := sender.NewMessageBatch(b.ctx, nil)
		b.must(err)
		for range burst {
			b.must(batch.AddMessage(inSession("s", fmt.Sprint(sent)), nil))
			sent++
		}
		b.must(sender.SendMessageBatch(b.ctx, batch, nil))
		for completed < sent {
			messages, err := session.ReceiveMessages(b.ctx, 50, &sb.ReceiveMessagesOptions{TimeAfterFirstMessage: time.Millisecond})
			b.must(err)
			for _, m := range messages {
				err := session.CompleteMessage(b.ctx, m, nil)
				if err != nil && strings.Contains(err.Error(), "released an earlier message") {
					refused++
					continue
				}
				b.must(err)
				equal(b, "the next message to be completed", string(m.Body), fmt.Sprint(completed))
				completed++
			}
		}
	}
	t.Logf("%d messages were returned out of order, and could not be completed", refused)
}
