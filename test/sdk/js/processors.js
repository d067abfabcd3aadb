// Processors with default options, which ../pauses times. Each prints its queue's name for every message.
import { setTimeout as sleep } from "node:timers/promises";
import { ServiceBusClient } from "@azure/service-bus";

const connect = () => new ServiceBusClient(process.env.RAFTBUS_CONNECTION_STRING);

connect().createReceiver("js").subscribe({
  processMessage: async () => console.log("js"),
  processError: async ({ error }) => console.log(`js: ${error}`),
});

// The SDK has no session processor, so the application accepts a session again after each error.
for (const client = connect(); ; await sleep(100)) {
  let receiver;
  try {
    receiver = await client.acceptNextSession("js-sessions");
    await new Promise((_, reject) => receiver.subscribe({
      processMessage: async () => console.log("js-sessions"),
      processError: async ({ error }) => reject(error),
    }));
  } catch (error) {
    console.log(`js-sessions: ${error}`);
    await receiver?.close().catch(() => {});
  }
}
