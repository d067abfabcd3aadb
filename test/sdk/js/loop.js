// The SDK's default loops, which test/compare times: node loop.js send|process COUNT
import { ServiceBusClient } from "@azure/service-bus";

const [action, count] = [process.argv[2], Number(process.argv[3])];
const client = new ServiceBusClient(process.env.RAFTBUS_CONNECTION_STRING);
if (action === "send") {
  const sender = client.createSender("bench");
  for (let i = 0; i <= count; i++) {
    await sender.sendMessages({ body: Buffer.alloc(1024) });
    if (i === 0) console.log("ready");
  }
} else {
  const receiver = client.createReceiver("bench");
  let seen = 0;
  await new Promise((resolve, reject) => {
    const processMessage = async (message) => {
      if (seen++ === 0) console.log("ready");
      if (seen > count) {
        // Closing would not wait for the SDK to complete the last one.
        await receiver.completeMessage(message);
        resolve();
      }
    };
    receiver.subscribe({ processMessage, processError: async ({ error }) => reject(error) });
  });
}
await client.close();
