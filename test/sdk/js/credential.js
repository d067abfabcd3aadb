// Administers, sends and receives with a host name and an unchanged DefaultAzureCredential.
import { DefaultAzureCredential } from "@azure/identity";
import { ServiceBusAdministrationClient, ServiceBusClient } from "@azure/service-bus";

const [host, queue, credential] = ["localhost", "pod-orders", new DefaultAzureCredential()];
const admin = new ServiceBusAdministrationClient(host, credential);
await admin.createQueue(queue);

const client = new ServiceBusClient(host, credential);
await client.createSender(queue).sendMessages({ body: "hello" });
const receiver = client.createReceiver(queue);
const [message] = await receiver.receiveMessages(1);
await receiver.completeMessage(message);
await client.close();

await admin.deleteQueue(queue);
console.log("received:", message.body);
