// Sends a message to the queue "orders", receives it and completes it.
//
//   npm install @azure/service-bus
//   RAFTBUS_CONNECTION_STRING='...' node example.mjs
import { ServiceBusClient } from "@azure/service-bus";

const client = new ServiceBusClient(process.env.RAFTBUS_CONNECTION_STRING);
try {
  await client.createSender("orders").sendMessages({ body: "hello" });

  const receiver = client.createReceiver("orders");
  for (const message of await receiver.receiveMessages(1)) {
    console.log(`received: ${message.body}`);
    await receiver.completeMessage(message);
  }
} finally {
  await client.close();
}
