// Administers, sends and receives with a host name and an unchanged DefaultAzureCredential.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	const host, queue = "localhost", "pod-orders"
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	credential := must(azidentity.NewDefaultAzureCredential(nil))
	administration := must(admin.NewClient(host, credential, nil))
	must(administration.CreateQueue(ctx, queue, nil))

	client := must(azservicebus.NewClient(host, credential, nil))
	check(must(client.NewSender(queue, nil)).SendMessage(ctx, &azservicebus.Message{Body: []byte("hello")}, nil))
	receiver := must(client.NewReceiverForQueue(queue, nil))
	message := must(receiver.ReceiveMessages(ctx, 1, nil))[0]
	check(receiver.CompleteMessage(ctx, message, nil))
	check(client.Close(ctx))

	must(administration.DeleteQueue(ctx, queue, nil))
	fmt.Printf("received: %s\n", message.Body)
}
