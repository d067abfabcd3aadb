package raftbustest_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"

	"raftbus/cmd/raftbus/raftbustest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachTestHasABrokerOfItsOwn(t *testing.T) {
	for _, body := range []string{"first", "second"} {
		t.Run(body, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began := time.Now()
			broker := raftbustest.Start(t, raftbustest.Options{Queues: []string{"orders"}})
			t.Log("ready after", time.Since(began))

			client, err := azservicebus.NewClientFromConnectionString(broker.ConnectionString, nil)
			must(t, err)
			defer client.Close(ctx)
			sender, err := client.NewSender("orders", nil)
			must(t, err)
			must(t, sender.SendMessage(ctx, &azservicebus.Message{Body: []byte(body)}, nil))
			receiver, err := client.NewReceiverForQueue("orders", nil)
			must(t, err)
			messages, err := receiver.ReceiveMessages(ctx, 1, nil)
			must(t, err)
			if len(messages) != 1 || string(messages[0].Body) != body || *messages[0].SequenceNumber != 1 {
				t.Fatalf("received %+v, want only %q as number 1", messages, body)
			}
			must(t, receiver.CompleteMessage(ctx, messages[0], nil))
		})
	}
}

func TestAdministrationSeesTheFileAndTheQueues(t *testing.T) {
	file := filepath.Join(t.TempDir(), "Config.json")
	must(t, os.WriteFile(file, []byte(`{"UserConfig": {"Namespaces": [{"Name": "sbemulatorns",
		"Queues": [{"Name": "jobs", "Properties": {"MaxDeliveryCount": 4}}]}]}}`), 0o600))
	broker := raftbustest.Start(t, raftbustest.Options{EntitiesFile: file, Queues: []string{"orders"}})

	var options admin.ClientOptions
	options.Transport = broker.HTTPClient
	client, err := admin.NewClientFromConnectionString(broker.ConnectionString, &options)
	must(t, err)
	for name, deliveries := range map[string]int32{"jobs": 4, "orders": 10} {
		queue, err := client.GetQueue(t.Context(), name, nil)
		must(t, err)
		if queue == nil || *queue.MaxDeliveryCount != deliveries {
			t.Errorf("%s is %+v, want %d deliveries", name, queue, deliveries)
		}
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	broker, err := raftbustest.New(t.Context(), raftbustest.Options{})
	must(t, err)
	must(t, broker.Close())

	for cause, options := range map[string]raftbustest.Options{
		"no-such.json": {EntitiesFile: "no-such.json"},
		"gold":         {Tier: "gold"},
		"a?b":          {Queues: []string{"a?b"}},
	} {
		if _, err := raftbustest.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error that names %s", err, cause)
		}
	}
	left, err := os.ReadDir(temporary)
	must(t, err)
	if len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
