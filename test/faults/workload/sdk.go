package workload

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"raftbus/cluster/wait"
	"raftbus/test/faults/history"
	"raftbus/test/faults/lean"
)

// startSDK runs one client of the official SDK, with one sender and one receiver that are never replaced.
func (w *Workload) startSDK() {
	retries := azservicebus.RetryOptions{RetryDelay: beat, MaxRetryDelay: time.Second}
	client, err := azservicebus.NewClientFromConnectionString(w.SDKConnectionString, &azservicebus.ClientOptions{RetryOptions: retries, CustomEndpoint: w.SDKAddress})
	if err != nil {
		panic(err)
	}
	sender, senderErr := client.NewSender("sdk", nil)
	receiver, receiverErr := client.NewReceiverForQueue("sdk", nil)
	if err := errors.Join(senderErr, receiverErr); err != nil {
		panic(err)
	}
	w.receivers.clients.Go(func() {
		for running := w.receivers.running; running.Err() == nil; wait.For(running, 2*beat) {
			if err := w.roundTrip(running, sender, receiver); err != nil {
				w.Logger.Debug("the SDK reported an error", "error", err)
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), idleLimit)
		defer cancel()
		_ = client.Close(ctx) // Its node may be dead.
	})
}

// roundTrip takes no error as a refusal, since the SDK may have tried more than once.
func (w *Workload) roundTrip(ctx context.Context, sender *azservicebus.Sender, receiver *azservicebus.Receiver) error {
	ctx, cancel := context.WithTimeout(ctx, lean.Patience)
	defer cancel()
	if w.senders.running.Err() == nil {
		m := w.newMessage(sdk)
		m.Send = w.History.Begin()
		if err := sender.SendMessage(ctx, &azservicebus.Message{MessageID: new(strconv.Itoa(m.ID)), Body: w.body(m.ID, w.size())}, nil); err != nil {
			return err
		}
		w.finishSends(history.Acknowledged, m)
	}
	messages, err := receiver.ReceiveMessages(ctx, 4, nil)
	for _, received := range messages {
		id, _ := strconv.Atoi(received.MessageID)
		changed, foreign := w.judge(id, received.Body)
		d := w.History.AddDelivery(history.Delivery{
			Message: id, Entity: sdk, Changed: changed, Foreign: foreign, Sequence: *received.SequenceNumber, Count: received.DeliveryCount - 1,
			EnqueuedAt: received.EnqueuedTime.UnixMilli(), LockedUntil: received.LockedUntil.UnixMilli(),
			Received: w.History.Now(), Action: history.Complete, Settle: w.History.Begin(),
		})
		if err = receiver.CompleteMessage(ctx, received, nil); err == nil {
			w.History.Finish(&d.Settle, history.Acknowledged)
			w.SDKCompleted.Add(1)
		}
	}
	return err
}
