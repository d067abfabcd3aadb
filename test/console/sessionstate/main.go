// Sessionstate sets a session's state for the console's tests. Only an AMQP client can do that.
//
//	sessionstate CONNECTION-STRING QUEUE SESSION STATE
package main

import (
	"context"
	"log"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

func main() {
	if err := setState(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func setState(ctx context.Context, connection, queue, session, state string) error {
	client, err := azservicebus.NewClientFromConnectionString(connection, nil)
	if err != nil {
		return err
	}
	receiver, err := client.AcceptSessionForQueue(ctx, queue, session, nil)
	if err != nil {
		return err
	}
	if err := receiver.SetSessionState(ctx, []byte(state), nil); err != nil {
		return err
	}
	return client.Close(ctx)
}
