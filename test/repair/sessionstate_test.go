package repair

import (
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/test/harness"
)

func TestSessionStatesCannotFillAFullDisk(t *testing.T) {
	node, ctx := start(t, 1).Nodes[0], harness.Context(t)
	_, err := node.Admin().CreateQueue(ctx, "carts", &admin.CreateQueueOptions{Properties: &admin.QueueProperties{RequiresSession: new(true)}})
	harness.Must(t, err)
	once := &azservicebus.ClientOptions{RetryOptions: azservicebus.RetryOptions{MaxRetries: -1}}
	setState := func(id string, size int) error {
		session, err := node.ClientWith(node.ConnectionString(), once).AcceptSessionForQueue(ctx, "carts", id, nil)
		if err != nil {
			return err
		}
		defer func() { harness.Must(t, session.Close(ctx)) }()
		return session.SetSessionState(ctx, make([]byte, size), nil)
	}
	sender, err := node.Client().NewSender("carts", nil)
	harness.Must(t, err)
	harness.Must(t, sender.SendMessage(ctx, &azservicebus.Message{SessionID: new("waiting")}, nil))
	harness.Must(t, setState("old", 10_000))

	node.Flags = []string{"--keep-free-bytes", fmt.Sprint(int64(1) << 60)}
	node.Restart()
	harness.Eventually(t, "the disk to count as full", func() error {
		if shown := node.Run("status").Stdout; !strings.Contains(shown, "DISK NEARLY FULL") {
			return fmt.Errorf("the status is:\n%s", shown)
		}
		return nil
	})
	for id, size := range map[string]int{"new": 1, "old": 10_001, "waiting": 60_000} {
		if err := setState(id, size); err == nil || !strings.Contains(err.Error(), "nearly full") {
			t.Errorf("%d bytes in the session %q gave %v", size, id, err)
		}
	}
	harness.Must(t, setState("waiting", 1024))
	harness.Must(t, setState("old", 10_000))
	harness.Must(t, setState("old", 0))
}
